"""The policy that is at work, by its log."""

from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.log.reading import Log
from cwcf_ray.serving.policy import Policy


def running_policy(log: Log, recipe: Any = None) -> Policy:
    """The one that answered the latest case."""
    fingerprint = log.cases["policy"][-1].as_py()
    if (file := log.policy_file(fingerprint)) is None:
        raise CwcfError(
            f"The log {log.name} has lost its copy of the policy that wrote it. Put that policy's "
            f"file back as policies/{fingerprint}.safetensors in its folder."
        )
    return Policy.load(file, recipe=recipe)
