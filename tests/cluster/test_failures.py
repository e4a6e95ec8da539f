import io

from rich.console import Console

from cwcf_ray.cluster.tuning.trial import Trial
from cwcf_ray.cluster.tuning.tuner import run_trials
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.manifest import Manifest


def test_each_cause_is_told_once_and_the_first_is_left_to_the_closing_error(ray_cluster, folder):
    def failing(cause):
        def work(_):
            raise CwcfError(cause)

        return work

    Manifest("sweep", {}).save(folder)
    causes, console = {"a": "First.", "b": "Second.", "c": "Second."}, Console(file=io.StringIO())
    trials = [Trial(key, failing(cause)) for key, cause in causes.items()]
    assert run_trials(folder, trials, None, ClusterSettings(), console) == causes
    said = console.file.getvalue()
    assert said.count(" failed.") == 3 and said.endswith("b, c: Second.\n") and "First" not in said
