import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from cwcf_ray import CostlyFeatureClassifier, CwcfError, PaperRecipe, Policy, open_sweep
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.sweeps.settings import SweepSettings
from cwcf_ray.training.loop import train
from tests.results.support import switch_table
from tests.support import make_training
from tests.training.exact import noisy_tests, objective, optimal_objective

DUELING = f"{Path(__file__).parents[2] / 'examples/dueling.py'}:Dueling"
SMALL = {"layers": 2, "width": 32, "environments": 128, "learning_rate": 5e-3, "updates": 400}


class Normalised(PaperRecipe):
    """It has buffers, dropout, a frozen parameter, an unused one, and a setting of its own."""

    name = "normalised"

    class Settings(PaperRecipe.Settings):
        hidden: int = 3

    @classmethod
    def network(cls, inputs, features, classes, settings):
        hidden = nn.Linear(inputs, settings.hidden), nn.BatchNorm1d(settings.hidden), nn.Tanh()
        network = nn.Sequential(
            *hidden, nn.Dropout(0.05), nn.Linear(settings.hidden, features + classes)
        )
        network[0].bias.requires_grad_(False)
        network.spare = nn.Parameter(torch.zeros(1))
        return network


def test_the_cards_are_seeded_for_dropout_as_the_cpu_is(monkeypatch):
    seeds = []
    monkeypatch.setattr(
        torch.cuda, "manual_seed_all", lambda s: seeds.append((s, torch.initial_seed()))
    )
    training = make_training([0.1], recipe=Normalised, paper=SMALL | {"updates": 1})
    train(noisy_tests((8, 9), (1, 1)), replace(training, seed=5))
    assert seeds[0] == (5, 5) and len(seeds) > 1 and all(card == cpu for card, cpu in seeds)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_one_seed_gives_one_dropout_on_a_gpu():
    training = make_training([0.1], recipe=Normalised, paper=SMALL | {"updates": 20})
    first, second = (train(noisy_tests((8, 9), (1, 1)), training, "cuda").history[-1] for _ in "12")
    assert first["loss/q"] == pytest.approx(second["loss/q"], rel=1e-4)


def test_dueling_heads_reach_the_exact_optimum():
    problem = noisy_tests((8, 9, 5), class_sizes=(3, 1), costs=[0.2, 1, 0.6])
    paper = SMALL | {"updates": 1000, "batch": 1024, "epsilon_end": 0.7, "target_rate": 0.05}
    (point,) = train(problem, make_training([0.15], recipe=DUELING, paper=paper)).points
    assert "value.weight" in point.agent.weights
    assert objective(problem, point) == pytest.approx(optimal_objective(problem, 0.15))


def test_a_file_runs_beside_the_paper_and_its_policy_needs_that_file(ray_cluster, tmp_path, cwcf):
    values, labels = switch_table(600)
    table, out = tmp_path / "table.csv", tmp_path / "run"
    np.savetxt(table, np.c_[values[:, :3], labels], "%g", ",", header="a,b,c,label", comments="")
    sets = [f"--set=paper.{name}={value}" for name, value in SMALL.items()]
    options = [
        "--lambdas=0.01",
        "--effort=2",
        "--baselines=none",
        "--vary=recipe=dueling,paper",
        *sets,
    ]
    assert cwcf("sweep", "--data", table, "--recipe", DUELING, "--out", out, *options)[0] == 0
    dueling, paper, _protocol, nothing = open_sweep(out).rows
    assert (dueling["method"], paper["method"]) == ("dueling", "paper")
    assert dueling["test_error"] < nothing["test_error"] / 2

    file = out / dueling["policy"]
    status, _, message = cwcf("evaluate", file, table)
    assert status and "--recipe FILE.py:NAME" in message
    assert cwcf("evaluate", file, table, "--recipe", DUELING)[0] == 0
    with pytest.raises(CwcfError, match="made by the recipe 'dueling'"):
        Policy.load(file, recipe=Normalised)
    # Refusing it, and loading the other, import no code of the user's or of torch's.
    script = f"""import sys, cwcf_ray
cwcf_ray.Policy.load({str(out / paper["policy"])!r}, recipe={DUELING!r})
try: cwcf_ray.Policy.load({str(file)!r})
except cwcf_ray.CwcfError: sys.exit("torch" in sys.modules)
sys.exit(2)"""
    subprocess.run([sys.executable, "-c", script], check=True)

    status, output, _ = cwcf("sweep", "--config", out / "settings.json", "--out", out)
    assert status == 0 and "2 already finished" in output
    for path in (out / "resolved").iterdir():
        resolved = SweepSettings.parse(json.loads(path.read_text()))
        assert path.name.startswith(resolved.recipe)
        training = resolved.training([0.01])
        plan = training.recipe.plan(load_problem(resolved), training, "cpu")
        assert (plan.width, plan.updates) == (32, 800)


def test_any_module_is_trained_saved_and_pickled():
    values, labels = switch_table(600)
    settings = {"normalised": SMALL | {"hidden": 24}}
    model = CostlyFeatureClassifier(recipe=Normalised, lam=0.01, settings=settings, random_state=0)
    weights = model.fit(values, labels).policy_.agent.weights
    assert weights["1.running_mean"].shape == (24,) and weights["1.running_mean"].all()
    assert model.score(values, labels) > 0.7
    again = pickle.loads(pickle.dumps(model))
    assert np.array_equal(again.predict_proba(values), model.predict_proba(values))
    assert np.array_equal(
        model.fit(values, labels).policy_.agent.weights["0.weight"], weights["0.weight"]
    )


def test_a_loss_of_ones_own_is_learned_and_gives_an_ordinary_policy():
    class Constant(PaperRecipe):
        name = "constant"

        class Settings(PaperRecipe.Settings):
            value: float = 0

        @classmethod
        def loss(cls, online, target, batch, settings):
            return (online(batch.states) - settings.value).square().mean()

    training = make_training([0.1], recipe=Constant, constant=SMALL | {"value": -0.25})
    trained = train(noisy_tests((8, 7), (1, 1)), training)
    assert trained.history[-1]["initial_value/buy_best"] == pytest.approx(-0.25, abs=0.01)
    assert trained.points[0].agent.kind == "q"


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        ("pass", ":Mine", "Mine needs a name of its own.*It has 'paper'"),
        ("name = 'subset'", ":Mine", "needs a name of its own"),
        ("name = 'seeds'", ":Mine", "needs a name of its own"),
        ("name = 'My recipe'", ":Mine", "needs a name of its own"),
        ("name = 'a'\n class Settings: x = 1", ":Mine", "must subclass PaperRecipe.Settings"),
        ("name = 'a'\n class Settings(PaperRecipe.Settings): x: int", ":Mine", "Give x a default"),
        ("pass", "", "Name the class too"),
        ("pass", ":Other", "has no class 'Other'"),
        ("pass", ":CwcfError", "is not a recipe"),
        ("name = 1 / 0", ":Mine", "failed with ZeroDivisionError"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, body, name, message):
    file = tmp_path / "mine.py"
    file.write_text(
        f"from cwcf_ray import CwcfError, PaperRecipe\nclass Mine(PaperRecipe):\n {body}"
    )
    with pytest.raises(CwcfError, match=message):
        SweepSettings.parse({"recipe": f"{file}{name}"})


def test_its_settings_start_from_the_papers():
    sections = {"paper": {"width": 64, "layers": 1}, "normalised": {"width": None, "layers": 2}}
    own = SweepSettings.parse({"recipe": Normalised, **sections}).normalised
    assert (own.width, own.layers) == (64, 2)
    with pytest.raises(CwcfError, match="--recipe FILE.py:NAME"):
        SweepSettings.parse({"recipe": "normalised", **sections})


def test_a_network_of_the_wrong_width_is_refused():
    class Narrow(PaperRecipe):
        name = "narrow"
        network = classmethod(lambda _, inputs, *__: nn.Linear(inputs, 3))

    with pytest.raises(CwcfError, match=r"must give 4 values.*gave \(2, 3\)"):
        train(noisy_tests((8, 7), (1, 1)), make_training([0.1], recipe=Narrow))
