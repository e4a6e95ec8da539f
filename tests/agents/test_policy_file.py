import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from cwcf_ray import CwcfError, Policy
from cwcf_ray.agents.policy_file import dump_policy, parse_policy
from cwcf_ray.core import formats
from tests.serving import clinic


def test_a_file_holds_all_of_the_policy(policy, policy_file):
    loaded = Policy.load(policy_file)
    assert loaded.agent.spec.schema == clinic.make_problem().spec.schema
    assert loaded.agent.spec.prices.features == clinic.PRICES.features
    assert (loaded.facts.method, loaded.facts.lam, loaded.facts.seed) == ("paper", 0.01, 0)
    assert dump_policy(loaded.agent, loaded.facts) == policy_file.read_bytes()
    assert Policy.load(policy_file.as_uri()).classify(clinic.ILL.get).cost == 62
    with safetensors.safe_open(policy_file, "np") as opened:
        assert json.loads(opened.metadata()["cwcf_policy"])["version"] == 4


@pytest.mark.parametrize("classes", [(0, 1), (False, True), ("0", "1"), (1.0, 2.5), ("é", "日")])
def test_labels_keep_their_type(classes):
    label = clinic.make_policy(classes=classes, rows=20).classify(clinic.ILL.get).label
    assert (label, type(label)) == (classes[1], type(classes[1]))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_damage_is_refused_or_changes_nothing(policy, data):
    content = dump_policy(policy.agent, policy.facts)
    position = data.draw(st.integers(0, len(content) - 1))
    with pytest.raises(CwcfError, match="damaged"):
        parse_policy(content[:position])
    damaged = bytearray(content)
    damaged[position] ^= 1 << data.draw(st.integers(0, 7))
    try:
        parsed = parse_policy(bytes(damaged))
    except CwcfError:
        return
    # Such as the last digit of a number, which may round to the same one.
    assert dump_policy(*parsed) == content


def test_a_newer_file_is_refused(policy, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(formats, "POLICY", replace(formats.POLICY, version=5))
        newer_format = dump_policy(policy.agent, policy.facts)
    with monkeypatch.context() as future:
        future.setattr(type(policy.agent), "kind", "transformer")
        newer_kind = dump_policy(policy.agent, policy.facts)
    for content, message in [(newer_format, "format 5"), (newer_kind, "kind 'transformer'")]:
        with pytest.raises(CwcfError, match=f"{message}.*Upgrade cwcf-ray"):
            parse_policy(content)


def test_other_files_are_refused_and_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    for content in (
        b"",
        b"a,b\n1,2\n",
        pickle.dumps(Touch()),
        safetensors.numpy.save({"w": np.ones(2)}),
    ):
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(CwcfError, match="other is damaged, or is not a cwcf-ray policy"):
            Policy.load(tmp_path / "other")
    assert not (tmp_path / "ran").exists()


def test_prediction_imports_nothing_heavy(policy_file):
    script = f"""
import sys
from cwcf_ray import Policy
policy, case = Policy.load({str(policy_file)!r}), {clinic.ILL!r}
policy.classify(case.get)
policy.classify_batch(lambda feature, rows: [case[feature]], 1)
print(*{{"torch", "ray", "sklearn", "scipy", "pyarrow", "pandas", "lightgbm"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
