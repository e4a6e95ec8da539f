"""The service as a Ray Serve deployment."""

from typing import Any

import ray
from fastapi import FastAPI

from cwcf_ray.cluster import ray_internals
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.log.format import local_folder
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.service.app import make_app


def make_deployment(policy: Policy, **options: Any) -> Any:
    """`make_app(policy, **options)` in each replica. The policy travels with the deployment."""
    try:
        from ray import serve
    except ImportError:
        raise CwcfError(
            "Ray Serve needs an extra. In the project's folder: pip install '.[serve]'"
        ) from None

    def build() -> FastAPI:
        if ray.util.get_node_ip_address() == "127.0.0.1":
            ray_internals.keep_replica_on_loopback()
        own: dict[str, Any] = {"replica": serve.get_replica_context().replica_tag}
        return make_app(policy, **options | own)

    # A mistake is reported here, and not in a replica's log.
    make_app(policy, **options)
    if options.get("log") is not None:
        # A replica has a working folder of its own and, in a private Ray, another home.
        options["log"] = local_folder(options["log"]).absolute()
    replica = serve.ingress(build)()
    # A decision is much quicker than the way to a replica, so Serve's usual 5 would leave it idle.
    return serve.deployment(replica, name="Policy", max_ongoing_requests=100)
