import subprocess
import sys

import pytest

# Sends Ctrl-C as the module is imported. Like numpy's, the import may turn it into another error.
SCRIPT = """
import signal, sys

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Interrupter:
    def find_spec(self, name, *_):
        if name == sys.argv[1] and sys.argv[2] == "in a finaliser":
            Finalised()
        elif name == sys.argv[1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if sys.argv[2] == "as is":
                    raise
            raise ImportError("The C extensions could not be imported.")

sys.meta_path.insert(0, Interrupter())
from cwcf_ray.cli.main import main
main(sys.argv[3:])
"""


@pytest.mark.parametrize("how", ["as is", "as another error", "in a finaliser"])
@pytest.mark.parametrize(("module", "command"), [("typer", "inspect"), ("pyarrow", "sweep")])
def test_ctrl_c_during_imports_shows_no_traceback(module, command, how):
    arguments = [sys.executable, "-c", SCRIPT, module, how, command]
    ended = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert ended.returncode == 130
    assert ended.stderr.startswith("Interrupted.") and ended.stderr.count("\n") == 1
