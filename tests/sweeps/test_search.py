"""Searches through real actors under Tune, with Tune's own schedulers and searchers."""

import json
import signal
from collections import Counter

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import ConcurrencyLimiter, Searcher
from ray.tune.search.optuna import OptunaSearch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cwcf_ray import CwcfError, Policy, open_sweep, sweep
from tests.cluster.support import QUICK_PAPER, write_table

RATE = "paper.learning_rate"


@pytest.fixture
def options(ray_cluster, tmp_path):
    table = write_table(tmp_path / "table.csv")
    paper = QUICK_PAPER | {"updates": 100}
    recipe = {"recipe": "paper", "paper": paper}
    return {"data": table, "out": tmp_path / "run", **recipe}


class Watcher(tune.Callback):
    """Counts the trials that start, and presses Ctrl-C once so many have ended."""

    def __init__(self, patience=None):
        self.started, self.ended, self.patience = [], [], patience

    def on_trial_start(self, iteration, trials, trial, **info):
        self.started.append(trial.config["key"])

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.ended.append(trial.config["key"])
        if len(self.ended) == self.patience:
            signal.raise_signal(signal.SIGINT)


class StopsAllButTheFirst(ASHAScheduler):
    """Each copy notes the trials that it hears of."""

    copies = []

    def on_trial_add(self, tune_controller, trial):
        super().on_trial_add(tune_controller, trial)
        if not hasattr(self, "keys"):
            self.keys = set()
            self.copies.append(self.keys)
        self.keys.add(trial.config.get("key", trial.trial_id))

    def on_trial_result(self, tune_controller, trial, result):
        super().on_trial_result(tune_controller, trial, result)
        late = trial.config.get("sample") and result["training_iteration"] == 3
        return self.STOP if late else self.CONTINUE


def drawn(folder):
    trials = json.loads((folder / "manifest.json").read_text())["trials"]
    return {key: spec["drawn"][RATE] for key, spec in trials.items() if spec["drawn"]}


def test_an_interrupted_search_over_two_lambdas_resumes_and_keeps_a_policy_for_each(options):
    def search(watcher):
        StopsAllButTheFirst.copies.clear()
        return sweep(
            **options,
            lambdas=[0.6, 0.05],
            baselines="subset",
            search={RATE: tune.loguniform(1e-3, 1e-2)},
            samples=3,
            search_alg=OptunaSearch(seed=0),
            scheduler=StopsAllButTheFirst(),
            callbacks=[watcher],
        )

    first, second, folder = Watcher(patience=4), Watcher(), options["out"]
    with pytest.raises(KeyboardInterrupt):
        search(first)
    before = drawn(folder)
    result = search(second)
    assert second.started and not set(first.ended) & set(second.started)
    assert before.items() <= drawn(folder).items()
    assert not [line for line in result.warnings if "unfinished" in line]

    # Each copy saw the three samples of one λ, those of the first start too, and no baseline.
    for keys in StopsAllButTheFirst.copies:
        assert len(keys) == 3 and len({key.split("-")[2] for key in keys}) == 1
    for lam in (0.6, 0.05):
        rows = [row for row in result.rows if (row["method"], row["lambda"]) == ("paper", lam)]
        assert len({row["variant"] for row in rows}) == 3
        assert Counter(row["stopped_at"] for row in rows) == {None: 1, 12: 2}
        for row in rows:
            saved = Policy.load(folder / row["policy"]).facts
            assert (saved.method, saved.lam) == ("paper", lam)
            assert saved.validation.error == pytest.approx(row["validation_error"])
        assert len({row["policy"] for row in rows}) == 3
        grid = result.result_grid(lam=lam)
        best = grid.get_best_result()
        logged = {trial.config["sample"] for trial in grid}
        assert len(logged) >= 2
        least = min(row["validation_objective"] for row in rows if row["sample"] in logged)
        assert best.metrics["validation_objective"] == pytest.approx(least)
        assert Policy.load(best.checkpoint).facts.lam == lam
    assert "subset" in {row["method"] for row in result.rows}
    with pytest.raises(ValueError, match="No metric"):
        result.result_grid().get_best_result()

    stopped = next(trial for trial in grid if trial.metrics["stopped"])
    assert stopped.error is None and Policy.load(stopped.checkpoint).facts.lam == 0.05
    steps = EventAccumulator(stopped.path).Reload().Scalars("ray/tune/validation_objective")
    assert [event.step for event in steps] == [4, 8, 12, 12]


class TwoRates(Searcher):
    """It has a space of its own, and runs out."""

    heard = []

    def __init__(self):
        super().__init__(metric="validation_objective", mode="min")
        self.rates = [0.005, 1e30]

    def suggest(self, trial_id):
        return {"paper": {"learning_rate": self.rates.pop(0)}} if self.rates else self.FINISHED

    def on_trial_complete(self, trial_id, result=None, error=False):
        self.heard.append(None if error else result["validation_objective"])


def test_a_searcher_hears_the_mean_over_seeds_and_of_failures_and_may_run_out(options):
    searcher = ConcurrencyLimiter(TwoRates(), 1)
    # With both CPUs for each trial, they take turns in one actor, which is quicker to start.
    more = {"seeds": 2, "samples": 3, "cluster": {"cpus": 2}}
    with pytest.raises(CwcfError, match="sample1-lambda0.05-seed0 and 1 more failed.*diverged"):
        sweep(**options, **more, lambdas=0.05, baselines="none", search_alg=searcher)
    result = open_sweep(options["out"])
    first, second, _ = result.rows
    assert (first["variant"], first["seed"], second["seed"]) == (f"{RATE}=0.005", 0, 1)
    mean = (first["validation_objective"] + second["validation_objective"]) / 2
    assert TwoRates.heard == [pytest.approx(mean), None]
    assert "sample1" in result.warnings[0] and "sample2" not in result.warnings[0]
    # A trial that diverged is not retried.
    errors = options["out"].glob("tune/*/*/error.txt")
    assert [path.read_text().count("Failure #") for path in errors] == [1, 1]


def test_the_command_searches_and_more_samples_extend_the_run_from_its_settings(
    options, cwcf, monkeypatch
):
    folder = options["out"]
    flags = ["--data", options["data"], "--recipe", "paper", "--lambdas", 0.05, "--out", folder]
    flags += ["--baselines", "none", "--set", "paper.updates=20", "--set", "scheduler=asha"]
    status, said, _ = cwcf("sweep", *flags, "--search", f"{RATE}=1e-3:1e-2", "--samples", 1)
    assert status == 0 and "Recommended" in said and "The search" in cwcf("report", folder)[1]
    before = drawn(folder)
    again = ["sweep", "--config", folder / "settings.json", "--out", folder]
    handed = []
    monkeypatch.setattr(
        "cwcf_ray.cluster.run.run_trials", lambda _, trials, *__: handed.extend(trials) or {}
    )
    assert "2 trials (1 already finished)" in cwcf(*again, "--samples", 2)[1]
    assert [trial.config[RATE] for trial in handed] == [
        drawn(folder)["paper-sample1-lambda0.05-seed0"]
    ]
    assert before.items() < drawn(folder).items() and len(set(drawn(folder).values())) == 2
    status, _, message = cwcf(*again, "--search", f"{RATE}=1e-4:1e-2")
    assert status == 1 and f'search.{RATE} was "loguniform(0.001, 0.01)"' in message


def test_a_metric_that_no_trial_reports_ends_the_run_with_its_name(options):
    scheduler = ASHAScheduler(metric="test_accuracy", mode="max")
    with pytest.raises(CwcfError, match="^AsyncHyperBandScheduler needs 'test_accuracy'"):
        sweep(**options, lambdas=0.05, baselines="none", scheduler=scheduler)
