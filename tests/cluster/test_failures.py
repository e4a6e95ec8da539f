import io

from rich.console import Console

from cwcf_ray.cluster.run import Run
from cwcf_ray.cluster.tuning.trial import Trial
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.manifest import Manifest


def test_each_cause_is_told_once_and_the_first_is_left_to_the_closing_error(ray_cluster, folder):
    def failing(cause):
        def work(_):
            raise CwcfError(cause)

        return work

    causes, console = {"a": "First.", "b": "Second.", "c": "Second."}, Console(file=io.StringIO())
    trials = [Trial(key, failing(cause)) for key, cause in causes.items()]
    run = Run(folder, Manifest("sweep", {}), lambda _: False, ClusterSettings(), console)
    run.train(trials, None)
    assert run.failures == causes
    said = console.file.getvalue()
    assert said.count(" failed.") == 3 and said.endswith("b, c: Second.\n") and "First" not in said
    # A gating run has several stages, and only one closing error.
    run.train([Trial("d", failing("Third."))], None)
    assert console.file.getvalue().endswith("d: Third.\n")
