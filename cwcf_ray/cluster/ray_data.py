"""Share work out over a cluster with Ray Data, and get the results back in order."""

import logging
import os
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError

from cwcf_ray.cluster import ray_internals
from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.serving.files.batches import Spread
from cwcf_ray.storage.home import restore_home


@contextmanager
def on_ray_data(address: str) -> Iterator[Spread]:
    """Ray is joined at the first call, so that a mistaken path is reported without a wait."""
    _keep_quiet()
    with ExitStack() as stack:

        def spread(work: Callable[[Any], Any], parts: Sequence[Any]) -> Generator[Any, None, None]:
            stack.enter_context(ray_session(address))
            # If the caller fails midway, the work must end before Ray does.
            return stack.enter_context(closing(_spread(work, parts)))

        log = logging.getLogger("ray.data")
        # Failures are raised, so its log would only repeat them.
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        yield spread


def _keep_quiet() -> None:
    """Neither is undone, as Ray Data's threads and finalisers may outlive the work."""
    # Otherwise it records usage figures, and asks a Prometheus server for more.
    os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
    ray_internals.never_start_unasked()


def _spread(work: Callable[[Any], Any], parts: Sequence[Any]) -> Generator[Any, None, None]:
    # Ray Data would turn any other value into Arrow's types.
    items = [{"part": pickle.dumps(part)} for part in parts]
    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    call = partial(_call, ray.cloudpickle.dumps(work))
    try:
        for row in dataset.map(call).iter_rows():
            result = pickle.loads(row["result"])
            if isinstance(result, CwcfError):
                raise result
            yield result
    except (RayError, ExecutionTimeoutError) as error:
        raise _failure(error) from error


def _call(work: bytes, row: dict[str, bytes]) -> dict[str, bytes]:
    """An error is a result too, so that the user hears of the first, not the quickest."""
    # The work may need the user's keys to a bucket.
    restore_home()
    try:
        result = pickle.loads(work)(pickle.loads(row["part"]))
    except CwcfError as error:
        result = error
    except Exception as error:
        # Ray Data would say only that some function failed.
        result = _failure(error)
    return {"result": pickle.dumps(result)}


def _failure(error: Exception) -> CwcfError:
    return CwcfError(f"The cluster failed: {described(error)}")
