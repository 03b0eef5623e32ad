"""Run an unmodified Python program, with scikit-learn's SVMs fitted by fastsvm."""

import os
import runpy
import sys

import fastsvm

USAGE = f"""Usage: fastsvm run script.py [arguments]
       fastsvm run -m module [arguments]

{__doc__}"""


def main(words: list[str]) -> int:
    """As `python` would: errors, signals and the exit status are the program's own."""
    if words[:1] in (["--help"], ["-h"]):
        print(USAGE)
        return 0
    if not (words and (words[1:] if words[0] == "-m" else os.path.exists(words[0]))):
        cause = f"there is no script {words[0]!r}" if words else "expected a script"
        print(f"fastsvm run: {cause} (see `fastsvm run --help`)", file=sys.stderr)
        return 1
    fastsvm.patch_sklearn()
    is_module = words[0] == "-m"
    sys.argv[:] = words[is_module:]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(words[0]))
    if is_module:
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(words[0], run_name="__main__")
    return 0
