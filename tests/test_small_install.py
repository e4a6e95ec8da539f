"""The small install's list of needs. `set_ups/small_install.py` really makes it."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
LARGE = (
    "chardet filelock gymnasium jinja2 lightgbm matplotlib onnx onnxruntime openpyxl pandas "
    "psutil pyarrow ray scipy sklearn torch yaml"
)
WITHOUT_LARGE = f"""
import sys
sys.modules.update(dict.fromkeys({LARGE.split()}))
import cwcf_ray.serving.service.server
from cwcf_ray import Policy, make_app
from cwcf_ray.cli.main import main
assert "/decide" in make_app(Policy.load(sys.argv[1])).openapi()["paths"]
assert "Features and prices" in Policy.load(sys.argv[1])._repr_html_()
main(sys.argv[2:])
"""


def test_it_is_the_same_package_with_fewer_needs():
    whole, small = (
        tomllib.loads((ROOT / f / "pyproject.toml").read_text()) for f in ("", "predict")
    )
    for key in ("name", "version", "requires-python", "scripts"):
        assert small["project"][key] == whole["project"][key]
    assert (
        small["tool"]["setuptools"]["package-data"] == whole["tool"]["setuptools"]["package-data"]
    )
    assert set(small["project"]["dependencies"]) < set(whole["project"]["dependencies"])


def test_commands_run_without_the_large_libraries_or_say_what_they_lack(policy_file):
    def cwcf(*arguments):
        command = [sys.executable, "-c", WITHOUT_LARGE, policy_file, *arguments]
        return subprocess.run(command, input="30\nno\n", capture_output=True, text=True)

    asked = cwcf("ask", policy_file, "--why", "--case", policy_file.with_name("case.json"))
    assert "Decision: healthy" in asked.stdout, asked.stderr
    refused = cwcf("inspect", "digits")
    assert refused.returncode == 1 and "which the small install" in refused.stderr
