"""scikit-learn's own SVM tests, run from the installed package with our classes or our patch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

# The tests that cannot apply, and why.
EXCLUDED = {
    "test_tweak_params": "sets the private _dual_coef_",
    "test_probability_raises_futurewarning": "a deprecation",
    "test_svc_nusvc_probA_probB_deprecated": "a deprecation",
    "test_newrand": "private code",
    "test_bad_input": "wants a model fitted on dense data to refuse sparse input",
    "test_svr_errors": "wants fit to accept a kernel function's result of the wrong shape",
    "test_custom_kernel_not_array_input": "its kernel is right only for the whole training set",
}
if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9):
    EXCLUDED["(mask_all_samples and NuSVC)"] = "wants an error about negative dimensions"


# Under the patch, the classes are scikit-learn's, and what fastsvm refuses goes to its code.
EXCLUDED_UNDER_PATCH = {
    "test_probability_raises_futurewarning": "a deprecation",
    "(test_custom_kernel_not_array_input and SVR)": "wants two ways of summing to give equal bits",
}


@pytest.mark.parametrize("plugin", ["swap_svm", "patch_svm"])
def test_the_suite_passes(plugin):
    excluded = EXCLUDED if plugin == "swap_svm" else EXCLUDED_UNDER_PATCH
    path = os.pathsep.join([str(Path(__file__).parent), *filter(None, sys.path)])
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--pyargs", "sklearn.svm.tests"]
    command += ["-c", os.devnull, "-p", "no:cacheprovider", "-p", plugin]
    command += ["-k", " and ".join(f"not {name}" for name in excluded)]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr
    assert "fits by fastsvm: 0" not in run.stdout
    assert "fits by fastsvm" in run.stdout
