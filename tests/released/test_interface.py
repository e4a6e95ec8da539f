"""A program that follows a release's user docs still finds all that they show."""

import inspect
from operator import attrgetter

import pytest

import cwcf_ray
from tests.released import interface, playing
from tests.released.stored import SECOND


@pytest.mark.parametrize("name", interface.CALLS)
def test_every_call_still_binds_alike(name):
    shown = inspect.signature(eval(f"lambda {interface.CALLS[name]}: None")).parameters.values()
    now = dict(inspect.signature(attrgetter(name)(cwcf_ray)).parameters)
    now.pop("self", None)
    by_position = [each.name for each in shown if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert [n for n in now if now[n].kind == now[n].POSITIONAL_OR_KEYWORD][: len(by_position)] == (
        by_position
    )
    for each in shown:
        if each.kind == each.VAR_KEYWORD:
            assert each.kind in {parameter.kind for parameter in now.values()}
        elif each.default is not each.empty:
            assert now[each.name].default is not each.empty
            assert each.default in (..., now[each.name].default)
    new = [now[name] for name in now.keys() - {each.name for each in shown}]
    assert all(p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in new)


def test_every_name_and_member_is_still_there(among):
    among(SECOND)
    result = cwcf_ray.open_sweep("plain")
    policy = result.policy(lam=0.02)
    with pytest.raises(cwcf_ray.FetchError) as failed:
        policy.classify(lambda feature: "no reading")
    why = policy.explain(playing.fetch_one(policy, 0))
    batch = policy.classify_batch(playing.fetch_many(policy), 2)
    objects = result, policy, policy.start(), why, why.decision, batch, failed.value
    examples = {type(example): example for example in objects}
    for name, members in interface.MEMBERS.items():
        exported = getattr(cwcf_ray, name)
        for member in members.split():
            attrgetter(member)(examples.get(exported, exported))
    assert {name.partition(".")[0] for name in interface.CALLS | interface.MEMBERS} <= {
        *cwcf_ray.__all__
    }


@pytest.mark.parametrize("command", interface.FLAGS)
def test_every_flag_is_still_taken(cwcf, command):
    # The whole line is parsed before help is shown, and a switch takes no value.
    flags = [flag.replace("=", "=1") for flag in interface.FLAGS[command].split()]
    status, _, messages = cwcf(command, "--help", *flags)
    assert (status, messages) == (0, "")
    assert cwcf(command, "--help", "--misspelt")[0] == 2


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("gate --teacher nowhere", interface.GATE_SETTINGS),
        ("teacher --env nowhere", interface.TEACHER_SETTINGS),
    ],
    ids=["gate", "teacher"],
)
def test_every_setting_of_gating_is_still_taken(cwcf, command, settings):
    # Settings are checked first, so an error about the next thing shows that they passed.
    line = [*command.split(), *(f"--set={setting}" for setting in settings.split())]
    assert "nowhere" in cwcf(*line)[2]
    assert "misspelt" in cwcf(*line, "--set=misspelt=1")[2]
