"""The service answers as the library does, and refuses what it can't use."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import schemathesis
from fastapi.responses import JSONResponse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from cwcf_ray import UNAVAILABLE, CwcfError, make_app
from cwcf_ray.problem.states import RoundLimits
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of
from tests.serving.served import Client, serving
from tests.serving.test_rounds import subset_policy

CASES = [clinic.as_answers(row) for row in clinic.make_rows(30, seed=3).values]
features = st.sets(st.sampled_from(clinic.PRICES.names), max_size=2).map(sorted)


@pytest.fixture(scope="module")
def client_of():
    with ExitStack() as stack:
        clients = {}

        def client(policy):
            if policy not in clients:
                clients[policy] = stack.enter_context(serving(make_app(policy)))
            return clients[policy]

        yield client


@pytest.fixture(scope="module")
def client(client_of, policy):
    return client_of(policy)


def test_a_case_from_start_to_end(client, policy):
    assert client.ask()["next"] == ["age"]
    assert client.ask(values={"age": 30, "fever": True})["next"] == ["glucose"]
    reply, bought = client.classify(clinic.ILL)
    assert bought == ["age", "fever", "glucose", "iron", "scan"]
    assert reply == {
        "next": [],
        "label": "ill",
        "probabilities": pytest.approx({"healthy": 0.1, "ill": 0.9}),
        "interval": None,
        "expected_losses": None,
        "referred": False,
        "bought": bought,
        "cost": 62,
        "explore_cost": 0,
        "rounds": 4,
        "latency": None,
        "flags": {},
        "policy": policy.fingerprint,
    }


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 1),
    st.sampled_from(CASES),
    features,
    features,
    features,
    st.sampled_from([None, None, 1, 11, 13, 62]),
    st.randoms(use_true_random=True),
)
def test_every_request_is_answered_as_the_library_stands(
    client_of, kind, seed, answers, known, unavailable, failing, budget, random
):
    policy = policy_of(kind, seed)
    known = {name: answers[name] for name in known}
    limits = {"known": known, "unavailable": unavailable, "hard_budget": budget}
    case, values, failed = policy.start(**limits), {}, []
    while True:
        shuffled = dict(random.sample(list(values.items()), len(values)))
        reply = client_of(policy).ask(values=shuffled, failed=failed, **limits)
        decision = case.decision()
        assert reply.pop("next") == case.next_features
        assert (reply.pop("policy"), reply.pop("explore_cost")) == (policy.fingerprint, 0)
        assert sorted(reply.pop("bought")) == sorted(decision.bought)
        assert reply == {name: pytest.approx(getattr(decision, name)) for name in reply}
        if not case.next_features:
            break
        # One at a time, so that most requests come in the middle of a round.
        name = case.next_feature
        case.give(name, UNAVAILABLE if name in failing else answers[name])
        failed.append(name) if name in failing else values.update({name: answers[name]})
    why = client_of(policy).ask("/explain", values=shuffled, failed=failed, **limits)
    assert why["stop"] == case.explain().stop and len(why["steps"]) == decision.rounds


def test_rounds_and_latency_are_counted_from_the_purchases_alone(client_of):
    client, values = client_of(subset_policy(RoundLimits(1))), {"age": 30, "fever": "no"}
    late = client.ask(values=values | {"glucose": 5, "iron": 20}, failed=["scan"])
    assert (late["next"], late["rounds"], late["latency"], late["cost"]) == ([], 1, 1.0, 12)
    foreseen = client.ask(values=values, unavailable=["scan"])
    assert (sorted(foreseen["next"]), foreseen["latency"]) == (["glucose", "iron"], 0.4)


def test_a_failure_that_is_called_unavailable_is_still_followed(client_of):
    followed = 0
    for seed in range(4):
        policy = policy_of("rounds", seed)
        for lost in clinic.PRICES.names[1:]:
            case = policy.start()
            values = {
                n: clinic.ILL[n] for n in case.run((clinic.ILL | {lost: UNAVAILABLE}).get).bought
            }
            foreseen = policy.classify(clinic.ILL.get, unavailable=[lost])
            if not set(values) <= set(foreseen.bought):
                reply = client_of(policy).ask(values=values, unavailable=[lost])
                assert (reply["next"], reply["latency"]) == ([], case.decision().latency)
                followed += 1
    assert followed


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"values": {"glucose": "high"}}, "'glucose' needs a finite number, not 'high'"),
        ({"known": {"glucose": [1]}}, "'glucose' needs a finite number"),
        (b'{"values": {"glucose": 1e999}}', "'glucose' needs a finite number"),
        ({"values": {"glucose": 10**400}}, "'glucose' needs a finite number"),
        ({"values": {"fever": {}}}, "'fever' lacks its column"),
        ({"values": {"glucos": 5}}, "no feature 'glucos'. Did you mean 'glucose'?"),
        ({"unavailable": ["size"]}, "'size' is bought as part of 'scan'"),
        ({"values": {"scan": {"size": "big", "shade": "dark"}}}, "Feature 'scan': Column 'size'"),
        ({"values": {"scan": 3, "size": 3}}, "'scan' is given both whole and by column"),
        ({"values": {"iron": 5}, "known": {"iron": 5}}, "'iron' already has a value"),
        ({"values": {"iron": 5}, "unavailable": ["iron"]}, "'iron' was marked as one that can't"),
        ({"values": {"iron": 5}, "failed": ["iron"]}, "'iron' has a value"),
        ({"values": {"iron": 5}, "hard_budget": 7}, "'iron' would exceed the hard budget of 7"),
        ({"id": ["a"]}, "An id is a whole number, or printable text"),
        ({"id": "x" * 201}, "at most 200 characters"),
        ({"hard_budget": -1}, "Bad hard_budget"),
        ({"value": {}}, "Unknown field 'value'. Did you mean 'values'?"),
        ({"glucose": 5}, "Unknown field 'glucose'. The fields are values,"),
        (b'{"values": {"iron": 5, "iron": 50}}', "'iron' is given twice"),
        (b'{"values": {"iron": 5, "\\u0069ron": 5}}', "'iron' is given twice"),
        (b'{"hard_budget": 1, "values": {}, "hard_budget": 99}', "'hard_budget' is given twice"),
        (b'{"known": {"scan": {"size": 1, "shade": "dark", "size": 3}}}', "'size' is given twice"),
        (b"", "Invalid JSON"),
        (b'{"values": {"\\ud800": 1}}', "Invalid JSON"),
        (b'{"values": {"age": ' + b"[" * 5000, "Invalid JSON"),
        (b"\xff\xfe{\x00}\x00", "Invalid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(client, question, words):
    for path in ("/decide", "/explain"):
        status, reply = client.send(path, question)
        assert status == 422 and words in reply["detail"]


def test_values_may_be_written_as_the_library_takes_them(client):
    by_column = {"age": "30", "fever": "Y", "glucose": "7,2", "iron": None, "size": 3, "shade": "x"}
    status, reply = client.send("/decide", json.dumps({"values": by_column}).encode("utf-8-sig"))
    assert (status, reply["label"], reply["flags"]) == (200, "ill", {"shade": "unseen category"})


def test_a_batch_is_its_cases_and_says_which_is_bad(client):
    cases = [{}, {"values": clinic.ILL}, {"known": clinic.WELL}]
    assert client.ask("/batch", cases=cases)["answers"] == [client.ask(**case) for case in cases]
    status, reply = client.send("/batch", {"cases": [{}, {"values": {"iron": "x"}}]})
    assert status == 422 and reply["detail"].startswith("Case 1: Column 'iron'")
    twice = b'{"cases": [{"values": {"age": 1}}, {"values": {"iron": 1, "iron": 2}}]}'
    assert client.send("/batch", twice) == (422, {"detail": "The name 'iron' is given twice."})
    assert "at most 1000" in client.send("/batch", {"cases": [{}] * 1001})[1]["detail"]


def test_the_services_own_limits_bind_every_case(policy):
    with serving(make_app(policy, unavailable=["iron"], hard_budget=20, max_bytes=100)) as client:
        assert client.classify(clinic.ILL, hard_budget=99)[1] == ["age", "fever", "glucose"]
        assert client.classify(clinic.ILL, hard_budget=5)[1] == ["age", "fever"]
        assert client.send("/decide", b"{}".ljust(100))[0] == 200
        too_large = 413, {"detail": "The request is over 100 bytes."}
        assert client.send("/decide", b"{}".ljust(101)) == too_large
        assert client.send("/decide", b"{}".ljust(3_000_000)) == too_large
    with pytest.raises(CwcfError, match="no feature 'irn'"):
        make_app(policy, unavailable=["irn"])


def test_middleware_of_ones_own_guards_every_route(policy):
    app = make_app(policy)

    @app.middleware("http")
    async def guard(request, call_next):
        allowed = request.query_params.get("key") == "open"
        return await call_next(request) if allowed else JSONResponse({}, 401)

    with serving(app) as client:
        assert {client.send(path, {})[0] for path in ("/decide", "/batch", "/explain")} == {401}
        assert client.ask("/decide?key=open")["next"] == ["age"]


def test_classes_keep_their_type():
    with serving(make_app(clinic.make_policy(classes=(False, True), rows=50))) as client:
        reply = client.ask(values=clinic.ILL)
    assert reply["label"] is True and list(reply["probabilities"]) == ["false", "true"]


def test_64_clients_at_once_each_get_their_own_answers(client, policy):
    cases = [CASES[at] for at in np.arange(128) % len(CASES)]
    with ThreadPoolExecutor(64) as pool:
        for answers, (reply, bought) in zip(cases, pool.map(client.classify, cases), strict=True):
            decision = policy.classify(answers.get)
            assert (reply["label"], reply["cost"]) == (decision.label, decision.cost)
            assert set(decision.bought) <= set(bought)


@pytest.mark.parametrize("kind", ["fast", "rounds"])
@pytest.mark.parametrize("path", ["/decide", "/batch", "/explain"])
def test_schemathesis_finds_no_server_error_and_no_answer_unlike_the_page(client_of, kind, path):
    operation = schemathesis.openapi.from_url(f"{client_of(policy_of(kind)).url}/openapi.json")[
        path
    ]["POST"]
    wanted = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.response_schema_conformance,
    ]
    statuses = set()

    @settings(
        max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )
    @given(st.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode))
    def send(case):
        statuses.add(case.call_and_validate(checks=wanted).status_code)

    send()
    assert statuses == {200, 422}


def test_the_command_listens_on_loopback_and_ends_on_ctrl_c(policy, policy_file):
    command = [sys.executable, "-m", "cwcf_ray", "serve", policy_file, "--port", "0"]
    proxy = "--allow-host", "lab.test"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--withhold", "scan", *proxy], **pipes) as server:
        try:
            url = server.stdout.readline().split()[2]
            client = Client(int(url.rpartition(":")[2]))
            assert client.send("/health") == (200, {"status": "ok", "policy": policy.fingerprint})
            assert client.classify(clinic.ILL)[0]["cost"] == 12
            hosts = "lab.test", "other.test"
            assert [client.send("/health", Host=host)[0] for host in hosts] == [200, 403]
            sockets = psutil.Process(server.pid).net_connections()
            assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0 and server.stderr.read().count("\n") == 1


def test_a_port_in_use_is_named(cwcf, policy_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, _, notes = cwcf("serve", policy_file, "--port", port)
    assert status == 1 and f"Can't listen on 127.0.0.1, port {port}" in notes
