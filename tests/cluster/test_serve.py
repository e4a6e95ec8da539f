"""The service on Ray Serve."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cwcf_ray import CwcfError, make_deployment
from cwcf_ray.cluster.ray_internals import never_start_unasked
from cwcf_ray.data.log.reading import read_log
from tests.cluster.support import assert_quiet, free_port, is_alive
from tests.serving import clinic
from tests.serving.served import Client


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")
def test_replicas_answer_as_the_library_does_on_loopback(
    ray_cluster, policy, tmp_path, monkeypatch
):
    from ray import serve

    # Serve's threads may outlive this Ray.
    never_start_unasked()
    port = free_port()
    monkeypatch.chdir(tmp_path)
    deployment = make_deployment(policy, hard_budget=20, max_bytes=1000, log="log")
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    try:
        serve.run(deployment.options(num_replicas=2).bind(), route_prefix="/clinic")
        client, cases = Client(port, "/clinic"), [clinic.WELL, clinic.FEVERISH, clinic.ILL] * 8
        with ThreadPoolExecutor(24) as pool:
            for case, (reply, bought) in zip(cases, pool.map(client.classify, cases), strict=True):
                own = policy.classify(case.get, hard_budget=20)
                assert (reply["label"], reply["cost"], bought) == (own.label, own.cost, own.bought)
            list(pool.map(lambda at: client.classify(clinic.ILL, id=at % 12), range(24)))
        ids = read_log("log").cases["id"].to_pylist()
        assert (ids.count(None), len(ids)) == (24, 36)
        with urllib.request.urlopen(f"{client.url}/metrics") as response:
            assert b'replica="' in response.read()
        assert client.send("/health")[1]["status"] == "ok"
        assert client.send("/decide", {"values": {"iron": "x"}})[0] == 422
        assert client.send("/decide", b"{}".ljust(1001))[0] == 413
        assert client.send("/decide", {}, Host="rebound.test")[0] == 403
        assert client.send("/decide", {}, Padding="x" * 9000)[0] == 431
        assert client.send("/openapi.json")[1]["servers"] == [{"url": "/clinic"}]
        family = psutil.Process().children(recursive=True)
        assert sum(is_alive(each) and "ServeReplica" in each.cmdline()[0] for each in family) == 2
        assert_quiet(family, tmp_path)
    finally:
        serve.shutdown()


@pytest.mark.ray
def test_a_mistake_is_reported_before_anything_is_deployed(policy):
    with pytest.raises(CwcfError, match="no feature 'irn'"):
        make_deployment(policy, unavailable=["irn"])
