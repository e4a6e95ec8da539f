import subprocess
import sys

FIT = """
from cwcf_ray import CostlyFeatureClassifier, CwcfError
try:
    CostlyFeatureClassifier().fit([[n, n % 3] for n in range(100)], [0, 1] * 50)
except CwcfError as error:
    print(error)
"""


def test_a_missing_openmp_gets_one_line_that_says_what_to_install(tmp_path):
    # LightGBM loads its library in this way as it is imported.
    (tmp_path / "lightgbm.py").write_text("import ctypes; ctypes.CDLL('libgomp-absent.so.1')")
    shown = subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, text=True)
    assert shown.count("\n") == 1
    assert "libgomp1" in shown and "libomp" in shown and "libgomp-absent.so.1" in shown
