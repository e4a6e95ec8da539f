"""The log and the metrics of real servers, which are stopped, killed and given a full disk."""

import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException
from itertools import count
from threading import Event

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from cwcf_ray import make_app
from cwcf_ray.data.log.reading import read_log
from tests.log.support import records
from tests.serving import clinic
from tests.serving.served import Client, serving

ILL = {"values": clinic.ILL}


@contextmanager
def command(policy_file, folder, *more):
    arguments = ["serve", policy_file, "--port", "0", "--log", folder, *more]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "cwcf_ray", *arguments], **pipes) as server:
        try:
            yield server, Client(int(server.stdout.readline().split()[2].rpartition(":")[2]))
        finally:
            server.kill()


def metrics(client, policy):
    """Each series by its name and its labels' values."""
    with urllib.request.urlopen(f"{client.url}/metrics") as response:
        assert response.headers["content-type"].startswith("text/plain")
        families = list(text_string_to_metric_families(response.read().decode()))
    samples = [sample for family in families for sample in family.samples]
    assert {sample.labels.pop("policy") for sample in samples} == {policy.fingerprint}
    return {" ".join([s.name.removeprefix("cwcf_"), *s.labels.values()]): s.value for s in samples}


def test_a_finished_case_counts_once_in_the_log_and_the_metrics(policy, tmp_path):
    with serving(make_app(policy, log=tmp_path, explore=0.5)) as client:
        # Only the id 2 is drawn.
        for _ in range(2):
            assert client.classify(clinic.WELL, id=1)[0]["cost"] == 1
            reply, bought = client.classify(clinic.WELL | {"iron": None}, id="2")
        assert (reply["cost"], reply["explore_cost"], reply["bought"]) == (62, 61, bought)
        failing = {"id": 3, "values": clinic.FEVERISH | {"glucose": 9}, "failed": ["scan"]}
        del failing["values"]["scan"]
        client.ask("/batch", cases=[failing, {"id": "open", "values": {"age": 5}}])
        client.ask("/explain", id="asked why", **ILL)
        refused = [{"id": "refused", **ILL}, {"values": {"iron": "x"}}]
        assert client.send("/batch", {"cases": refused})[0] == 422
        counted = metrics(client, policy)
    assert [(r["id"], r["explored"], r["explore_chance"]) for r in records(tmp_path)] == [
        ("1", False, 0.5),
        ("2", True, 0.5),
        ("3", False, 0.5),
    ]
    expected = {
        "cases_total false": 2,
        "cases_total true": 1,
        "answers_total healthy": 3,
        "answers_total ill": 0,
        "referrals_total": 0,
        "cost_total policy": 14,
        "cost_total exploration": 61,
        "orders_total iron empty": 1,
        "orders_total iron value": 1,
        "orders_total scan failed": 1,
        "request_seconds_count decide 200": 12,
        "request_seconds_count batch 422": 1,
        "log_lost_total": 0,
    }
    assert {name: counted[name] for name in expected} == expected


def test_nothing_is_written_unasked_and_exploring_needs_a_log(
    policy_file, cwcf, monkeypatch, policy
):
    monkeypatch.chdir(policy_file.parent)
    with serving(make_app(policy)) as client:
        client.ask(id=1, **ILL)
        assert metrics(client, policy)["cost_total policy"] == 62
    status, _, notes = cwcf("serve", policy_file, "--port", 0, "--explore", 0.1)
    assert status == 1 and "Exploring needs a log" in notes
    assert list(policy_file.parent.iterdir()) == [policy_file]


def test_replicas_that_are_ended_or_killed_lose_no_case_that_they_answered(policy_file, tmp_path):
    def send(client, name, busy):
        answered = []
        with suppress(OSError, HTTPException, ValueError):
            for number in count():
                client.ask(id=f"{name}{number}", **ILL)
                answered.append(f"{name}{number}")
                if number == 40:
                    busy.set()
        return answered

    folder, events = tmp_path / "log", [Event() for _ in range(4)]
    with (
        ThreadPoolExecutor(4) as pool,
        command(policy_file, folder) as (ended, first),
        command(policy_file, folder) as (killed, second),
    ):
        # Both get the cases that are named "a".
        sent = pool.map(send, [first, second] * 2, "aabc", events)
        assert all(event.wait(60) for event in events)
        ended.send_signal(signal.SIGTERM)
        killed.kill()
        answered = {case for own in sent for case in own}
        ended.wait(30)
    log = read_log(folder)
    ids = log.cases["id"].to_pylist()
    assert len(ids) == len(set(ids)) and answered <= set(ids) and len(ids) <= len(answered) + 4
    assert len(list(folder.glob("*.jsonl"))) == 2


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux sets another process's limits.")
def test_a_full_disk_stops_no_decision_and_damages_no_record(policy, policy_file, tmp_path):
    with command(policy_file, folder := tmp_path / "log") as (server, client):
        client.ask(id="a", **ILL)
        (file,) = folder.glob("*.jsonl")
        # As on a full disk, a write gets part of the way, and the next one fails.
        process, most = psutil.Process(server.pid), psutil.RLIM_INFINITY
        process.rlimit(psutil.RLIMIT_FSIZE, (file.stat().st_size + 100, most))
        assert [client.ask(id=name, **ILL)["label"] for name in "bcd"] == ["ill"] * 3
        assert len(records(folder)) == 1 and metrics(client, policy)["log_lost_total"] == 3
        process.rlimit(psutil.RLIMIT_FSIZE, (most, most))
        client.ask(id="d", **ILL)
        server.terminate()
        notes = server.stderr.read()
    assert [record["id"] for record in records(folder)] == ["a", "d"]
    assert notes.count("Decisions go on") == 1 and "lacks 3 cases" in notes


def test_a_service_starts_on_a_full_disk(policy_file, tmp_path):
    program = f"""
import resource
from cwcf_ray import DecisionLog, Policy
resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
log = DecisionLog(Policy.load({str(policy_file)!r}), {str(tmp_path / "log")!r})
print(log.classify({clinic.ILL}, id=1).label, log.lost)
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert done.stdout == "ill 1\n" and not list((tmp_path / "log/policies").iterdir())
