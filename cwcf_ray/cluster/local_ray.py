"""Start a private Ray that contacts nothing, or join a cluster.

By default a new Ray asks cloud metadata addresses what it runs on, looks up a route to a public
address and listens on the machine's outward one. `quiet_environment` stops all three.
"""

import logging
import os
import secrets
import site
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from cwcf_ray.cluster import ray_internals
from cwcf_ray.cluster.capacity import autoscaling
from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.storage.home import HOMES, USER_HOME, restore_home
from cwcf_ray.storage.scratch import scratch_folder

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without this, one request announces the opt-out.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Despite its name, this keeps Ray on loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_NO_CHATTER: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
# A socket's path has at most 103 bytes on macOS, and Ray adds up to about 80 to its folder's.
_LONGEST_FOLDER = 24


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Use the Ray already connected, or the one at `address` or RAY_ADDRESS, or a private one.

    `ray job submit` sets RAY_ADDRESS. The address "local" always means a private Ray.
    """
    restore_home()
    if ray.util.client.ray.is_connected():
        raise CwcfError(
            "This process is connected by Ray Client (ray://), which can't run trials. "
            "Use `ray job submit`, or call ray.shutdown() to run on this machine."
        )
    if ray.is_initialized():
        yield
    else:
        with private_ray() if is_private(address) else joined_ray(_address(address)):
            yield


@contextmanager
def trial_session(address: str | None) -> Iterator[None]:
    """Likewise. A private Ray has only what a sweep's trials need."""
    with private_ray(bare=True) if is_private(address) else ray_session(address):
        yield


def is_private(address: str | None) -> bool:
    """Whether a session would start a Ray of its own."""
    is_connected = ray.util.client.ray.is_connected() or ray.is_initialized()
    return not is_connected and _address(address) == "local"


def _address(given: str | None) -> str:
    return given or os.environ.get("RAY_ADDRESS") or "local"


@contextmanager
def private_ray(*, bare: bool = False, **options: Any) -> Iterator[Any]:
    """A Ray on loopback that ends with the block, or with this process. See `ray.init`.

    A `bare` one can only run a sweep's trials, and starts sooner.
    """
    with quiet_environment() as ray_home, _short_temporary_folder() as folder:
        try:
            with (
                variables(ray_home),
                ray_internals.any_agent_port(),
                _trimmed(bare) as own,
            ):
                defaults = {"include_dashboard": False, "_temp_dir": folder, **_NO_CHATTER, **own}
                context = _start(defaults | options)
            yield context
        finally:
            ray.shutdown()


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    host, port = _endpoint(address)
    host = host.removeprefix("::ffff:")
    try:
        # Ray itself would retry for minutes.
        with socket.create_connection((host, port), timeout=5) as connection:
            on_loopback = connection.getpeername()[0] == "127.0.0.1"
    except OSError as error:
        raise CwcfError(f"No Ray cluster answers at {host}:{port}: {error}.") from None
    with _loopback() if on_loopback else nullcontext():
        try:
            ray.init(address=f"127.0.0.1:{port}" if on_loopback else address, **_NO_CHATTER)
        except (ConnectionError, AuthenticationError, RuntimeError) as error:
            ray.shutdown()
            reason = one_line(error)
            raise CwcfError(f"Can't join the Ray cluster at {host}:{port}: {reason}.") from None
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def quiet_environment() -> Iterator[dict[str, str]]:
    """Settings for a private Ray. Start its processes within `variables` of what this yields."""
    restore_home()
    has_token = os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")
    token = {} if has_token else {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        scratch_folder("home") as home,
        # The machine may be an autoscaling cluster's head, but this Ray can't grow.
        variables({**token, autoscaling.VARIABLE: "[]"}),
        _loopback(),
    ):
        # Ray skips its metadata requests only if its home has this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        ray_internals.token_loader().reset_cache()
        try:
            yield {
                **dict.fromkeys(HOMES, home),
                USER_HOME: str(Path.home()),
                "PYTHONUSERBASE": site.getuserbase(),
            }
        finally:
            ray_internals.token_loader().reset_cache()


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _trimmed(bare: bool) -> Iterator[dict[str, Any]]:
    """Yields options for `ray.init`. A worker preloads before it is told the driver's path."""
    if not bare:
        yield {}
        return
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    with ray_internals.only_what_trials_need(), variables({"PYTHONPATH": path}):
        yield {"_system_config": {"preload_python_modules": [f"{__package__}.preload"]}}


@contextmanager
def _loopback() -> Iterator[None]:
    with ray_internals.confined_to_loopback(), variables(QUIET):
        yield


@contextmanager
def _short_temporary_folder() -> Iterator[str]:
    """Ray's usual folder, through a link if its path would be too long for Ray's sockets."""
    usual = Path(ray_internals.get_default_ray_temp_dir()).absolute()
    if os.name != "posix" or len(bytes(usual)) <= _LONGEST_FOLDER:
        yield str(usual)
        return
    link = Path("/tmp", f"cwcf-{secrets.token_hex(6)}")
    try:
        usual.mkdir(parents=True, exist_ok=True)
        link.symlink_to(usual)
    except OSError as error:
        raise CwcfError(
            f"{usual} is too long a path for Ray's sockets, and can't be linked from /tmp: "
            f"{error.strerror}. Set RAY_TMPDIR to a short folder that you can write."
        ) from None
    try:
        yield str(link)
    finally:
        link.unlink(missing_ok=True)


def _start(options: dict[str, Any]) -> Any:
    options["num_cpus"] = options.get("num_cpus") or _usable_cpus()
    try:
        return ray.init(address="local", **options)
    except Exception as error:
        # Ray raises a bare Exception when, on a very busy machine, its node is slow to come up.
        raise CwcfError(f"Ray did not start: {one_line(error)}.") from error


def _usable_cpus() -> int:
    """Ray heeds a container's limit, but not the affinity that Slurm or `taskset` sets."""
    found = int(ray_internals.get_num_cpus())
    if hasattr(os, "sched_getaffinity"):
        found = min(found, len(os.sched_getaffinity(0)))
    return max(found, 1)


def _endpoint(address: str) -> tuple[str, int]:
    found = ray_internals.read_ray_address() if address == "auto" else address
    if not found:
        raise CwcfError("No Ray cluster is running here. `cwcf head` starts one.")
    if "://" in found:
        raise CwcfError(
            f"{found} is an address for `ray job submit`. Submit the job there, "
            "or pass --address local to run on this machine."
        )
    try:
        parts = urlsplit(f"//{found}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise CwcfError(f"Bad address {found!r}: give HOST:PORT, 'auto' or 'local'.")


def share(value: Any) -> Any:
    """A reference to a copy in the object store, which all processes on a node read in place."""
    return ray.put(value)


def shared_value(reference: Any) -> Any:
    """What `share` was given. Its arrays are read in place, and only while Ray is connected."""
    return ray.get(reference)
