"""The service on Ray Serve."""

import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cwcf_ray import CwcfError, make_deployment
from tests.serving import clinic
from tests.serving.served import Client


def test_replicas_answer_as_the_library_does_on_loopback(ray_cluster, policy):
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    deployment = make_deployment(policy, hard_budget=20, max_bytes=1000)
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    try:
        serve.run(deployment.options(num_replicas=2).bind(), route_prefix="/clinic")
        client, cases = Client(port, "/clinic"), [clinic.WELL, clinic.FEVERISH, clinic.ILL] * 8
        with ThreadPoolExecutor(24) as pool:
            for case, (reply, bought) in zip(cases, pool.map(client.classify, cases), strict=True):
                own = policy.classify(case.get, hard_budget=20)
                assert (reply["label"], reply["cost"], bought) == (own.label, own.cost, own.bought)
        assert client.send("/health")[1]["status"] == "ok"
        assert client.send("/decide", {"values": {"iron": "x"}})[0] == 422
        assert client.send("/decide", b"{}".ljust(1001))[0] == 413
        assert client.send("/openapi.json")[1]["servers"] == [{"url": "/clinic"}]
        listening = {
            each.laddr.ip.removeprefix("::ffff:")
            for process in psutil.Process().children(recursive=True)
            if process.status() != psutil.STATUS_ZOMBIE
            for each in process.net_connections()
            if each.status == psutil.CONN_LISTEN
        }
        assert listening <= {"127.0.0.1", "::1"}
    finally:
        serve.shutdown()


@pytest.mark.ray
def test_a_mistake_is_reported_before_anything_is_deployed(policy):
    with pytest.raises(CwcfError, match="no feature 'irn'"):
        make_deployment(policy, unavailable=["irn"])
