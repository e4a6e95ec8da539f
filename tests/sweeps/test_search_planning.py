"""What a search draws and refuses, before any Ray starts."""

import threading

import optuna
import pytest
from ray import tune
from ray.tune import schedulers
from ray.tune.search import BasicVariantGenerator, Repeater
from ray.tune.search.optuna import OptunaSearch
from rich.console import Console

from cwcf_ray import CwcfError, sweep
from cwcf_ray.cluster.run import Run
from cwcf_ray.cluster.search.searcher import SearcherCopy
from cwcf_ray.cluster.search.space import as_text, distribution, draw
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.sweeps.search.plan import plan_search
from cwcf_ray.sweeps.search.samples import Search
from cwcf_ray.sweeps.settings import SweepSettings, grid_of
from cwcf_ray.sweeps.trials.spec import specs_of

pytestmark = pytest.mark.ray
RATE = {"fast.learning_rate": tune.loguniform(1e-4, 3e-2)}


def planned(earlier=None, **values):
    earlier = earlier or {}
    grid = grid_of(SweepSettings.parse({"lambdas": "0.1,0.01", "baselines": "none", **values}))
    stored = {key: spec.model_dump(mode="json") for key, spec in earlier.items()}
    run = Run(None, Manifest("sweep", {}, trials=stored), lambda _: False, None, Console())
    return Search(
        plan_search(grid.variants, 0), run, grid.choose(None, specs_of(run.manifest))
    ).specs


@pytest.mark.parametrize(
    ("name", "given", "text"),
    [
        ("fast.learning_rate", "1e-4:3e-2", "loguniform(0.0001, 0.03)"),
        ("fast.noise", "0:1", "uniform(0.0, 1.0)"),
        ("fast.layers", "1:3", "randint(1, 4)"),
        ("fast.width", "16:256", "lograndint(16, 257)"),
        ("fast.optimiser", "soap, adam", "choice(['soap', 'adam'])"),
        ("fast.width", [16, 32], "choice([16, 32])"),
        ("fast.windows", "qrandint(16,64,4)", "qrandint(16, 64, 4)"),
    ],
)
def test_a_range_follows_its_settings_type_and_its_span(name, given, text):
    grid = grid_of(SweepSettings.parse({"search": {name: given}}))
    assert plan_search(grid.variants, 0).texts() == {name: text}


def test_each_of_tunes_distributions_is_stored_as_text_that_draws_alike():
    space = [tune.uniform(0, 1), tune.qloguniform(0.5, 8, 0.5), tune.qrandn(1, 2, 0.1)]
    space += [tune.randn(), tune.qlograndint(4, 64, 4), tune.choice([(1, 2), (3,)])]
    for domain in space:
        again = distribution("x", as_text(domain))
        for seed in range(5):
            assert draw({"x": again}, [seed]) == draw({"x": domain}, [seed])


def test_a_sample_is_the_same_for_every_seed_lambda_and_variant_and_folds_are_not_searched():
    search = {"paper": {"width": tune.grid_search([8, 16]), "target_rate": tune.uniform(0.1, 1)}}
    more = {"baselines": "subset", "cross_validation": {"folds": 2}}
    specs = planned(recipe="paper", search=search, samples=3, seeds=2, **more)
    samples = [spec for spec in specs.values() if spec.drawn]
    assert len(samples) == 3 * 2 * 2 * 2 and "paper-width8-sample2-lambda0.1-seed1" in specs
    assert len({(spec.sample, *spec.drawn.values()) for spec in samples}) == 3
    # A scheduler compares neither λ nor seeds with one another.
    assert len({spec.group for spec in samples}) == 4
    assert [key for key, spec in specs.items() if not spec.group] == ["fold0", "fold1", "subset"]


def test_a_recipe_that_the_search_leaves_alone_trains_once():
    specs = planned(vary={"recipe": ["fast", "paper"]}, lambdas=0.1, search=RATE, samples=2)
    assert set(specs) == {"fast-sample0-seed0", "fast-sample1-seed0", "paper-lambda0.1-seed0"}


def test_an_extended_search_keeps_even_samples_that_could_not_be_drawn_again():
    count = iter(range(1, 1000))
    search = {"fast.width": tune.sample_from(lambda config: next(count))}
    first = planned(search=search, samples=2)
    extended = planned(first, search=search, samples=3, lambdas="0.1,0.01,0.001", mean_budgets=2)
    assert first.items() < extended.items()
    added = extended["fast-sample1-seed0-2"]
    assert (added.drawn, added.lambdas) == (first["fast-sample1-seed0"].drawn, (0.001,))
    assert len({spec.drawn["fast.width"] for spec in extended.values()}) == 3


@pytest.mark.parametrize("seed", [0, None])
def test_a_searcher_that_resumes_knows_the_earlier_samples_and_repeats_none(seed):
    original = OptunaSearch(seed=seed, points_to_evaluate=[{"fast.learning_rate": 0.01}])
    first, second = SearcherCopy(original, RATE), SearcherCopy(original, RATE)
    earlier = [first.suggest(sample) for sample in range(3)]
    for sample, values in enumerate(earlier):
        second.recall(sample, values)
        second.complete(sample, values, {"validation_objective": sample})
    assert second.suggest(3) not in earlier
    known = [trial for trial in second._searcher._ot_study.trials if trial.value is not None]
    assert [(trial.value, trial.params) for trial in known] == list(enumerate(earlier))


class Locked(tune.Callback):
    def __init__(self):
        self.lock = threading.Lock()


PBT = schedulers.PopulationBasedTraining(hyperparam_mutations=RATE)
STORED = OptunaSearch(storage=optuna.storages.InMemoryStorage())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scheduler": PBT}, "PopulationBasedTraining changes a trial's settings"),
        ({"scheduler": schedulers.HyperBandScheduler()}, "pauses trials"),
        ({"scheduler": schedulers.MedianStoppingRule(hard_stop=False)}, "pauses trials"),
        ({"scheduler": schedulers.ASHAScheduler}, "must be one such as ASHAScheduler()"),
        ({"scheduler": schedulers.ASHAScheduler(mode="max")}, "lower validation_objective is"),
        ({"scheduler": schedulers.ASHAScheduler(metric="loss/class")}, "needs a mode"),
        ({"scheduler": "ash"}, "No scheduler 'ash'"),
        ({"scheduler": "(given from Python)"}, "Give it again, with scheduler="),
        ({"search_alg": BasicVariantGenerator()}, "random by default"),
        ({"search_alg": Repeater(OptunaSearch(), 2)}, "Give seeds=N"),
        ({"search_alg": OptunaSearch(RATE, "validation_objective", "min")}, "space of its own"),
        ({"search_alg": STORED, "vary": {"effort": [1, 2]}}, "storage would mix"),
        ({"callbacks": [print]}, "must be a ray.tune.Callback"),
        ({"callbacks": [Locked()]}, "can't store the callback Locked"),
        ({"search": {}, "samples": 3}, "Samples need a search"),
        ({"search": {"lambdas": "0.1:1"}}, "Can't search 'lambdas'"),
        ({"search": {"paper.width": "8:64"}}, "changes nothing"),
        ({"search": {"paper.preset": "cpu,forest"}}, "Vary it"),
        ({"search": {"fast.widht": "8:64"}}, "Did you mean 'width'"),
        ({"search": {"fast.width": "64:8"}}, "LOW the lower"),
        ({"search": {"fast.width": "0:8"}}, "Bad value 0 for fast.width"),
        ({"search": {"fast.width": tune.uniform(8, 64)}}, "for fast.width: input should be"),
        ({"search": {"fast.noise": "normal(0, 1)"}}, "use one of choice, uniform"),
        ({"search": {"fast.noise": "loguniform(0, 1)"}}, "greater than 0"),
        ({"search": {"fast.noise": []}}, "Can't draw"),
        ({"vary": {"fast.learning_rate": [0.1]}}, "both varied and searched"),
    ],
)
def test_what_cannot_work_is_refused_before_ray_starts(changes, message, tmp_path, monkeypatch):
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("It should have been refused."))
    with pytest.raises(CwcfError, match=message):
        sweep("wine", **{"search": RATE, **changes}, out=tmp_path, quiet=True)
    assert not (tmp_path / "manifest.json").exists()
