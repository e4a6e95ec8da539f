"""Every use of Ray's private modules. Check each of these when Ray's version changes."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partialmethod
from typing import Any
from unittest.mock import patch

from ray._common.tls_utils import add_port_to_grpc_server
from ray._common.utils import get_default_ray_temp_dir as get_default_ray_temp_dir
from ray._common.utils import reset_ray_address as reset_ray_address
from ray._private import auto_init_hook, ray_constants
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.state import available_resources_per_node as available_resources_per_node
from ray._private.utils import get_num_cpus as get_num_cpus
from ray._private.utils import read_ray_address as read_ray_address
from ray._private.utils import write_ray_address as write_ray_address
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]


def token_loader() -> Any:
    return AuthenticationTokenLoader.instance()


def actor_of(trial: Any) -> Any:
    """The actor that runs one of Tune's trials."""
    return trial.temporary_state.ray_actor


def mode_of(scheduler: Any) -> str | None:
    return getattr(scheduler, "_mode", None)


def time_attribute_of(scheduler: Any) -> str | None:
    return getattr(scheduler, "_time_attr", None)


def pauses_losers(scheduler: Any) -> bool:
    """MedianStoppingRule(hard_stop=False) does."""
    return not getattr(scheduler, "_hard_stop", True)


def has_storage(searcher: Any) -> bool:
    """OptunaSearch(storage=...) has, and its copies would share one study."""
    return getattr(searcher, "_storage", None) is not None


def confined_to_loopback() -> AbstractContextManager[Any]:
    """Ray read its variable when it was imported, so this process needs the constant changed."""
    return patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def never_start_unasked() -> None:
    """Any call after `ray.shutdown` would start a new Ray, with defaults that are not quiet."""
    auto_init_hook.enable_auto_connect = False


def keep_replica_on_loopback() -> None:
    """A Serve replica opens its gRPC port on every interface, just after it builds its app."""
    from ray.serve._private import replica

    def add_port(server: Any, _: str) -> Any:
        return add_port_to_grpc_server(server, "127.0.0.1:0")

    patch.object(replica, "add_port_to_grpc_server", add_port).start()


def any_agent_port() -> AbstractContextManager[Any]:
    """`ray.init` gives every Ray's agent the same port, and one that loses it takes no jobs."""
    init = partialmethod(RayParams.__init__, dashboard_agent_listen_port=0)
    return patch.object(RayParams, "__init__", init)


@contextmanager
def only_what_trials_need() -> Iterator[None]:
    """No dashboard, metrics, autoscaler or forwarding of logs, which take seconds to start."""
    init = partialmethod(RayParams.__init__, no_monitor=True, include_log_monitor=False)
    start: Any = Node.start_ray_processes

    def start_and_wait(node: Any) -> None:
        """Ray itself would look for the node only once a second."""
        start(node)
        deadline = time.monotonic() + 5
        while not node.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.05)

    with (
        patch.object(RayParams, "__init__", init),
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_ray_processes", start_and_wait),
        # As in an install of Ray without extras.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        yield


def trials_in_idle_workers() -> AbstractContextManager[Any]:
    """Tune sets a variable for Lightning, and a worker that began without it can't be used."""
    return patch.dict("ray.tune.execution.class_cache.DEFAULT_ENV_VARS", clear=True)
