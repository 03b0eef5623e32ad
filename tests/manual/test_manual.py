"""The README, the pages and the examples work as they are written."""

import doctest
import importlib
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import fastsvm

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs" / "examples"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A shell block is left out if it has one of these. Every other block must run.
NOT_RUN = {
    r"\b(pip|apt|apt-get) install\b": "needs the network, and changes the environment",
    r"\bpython -m bench\b": "takes minutes; the benchmarks have their own tests",
    r"\bpytest\b|\.ci/run": "would run this test again",
}


@pytest.fixture(autouse=True)
def _offline_in_an_empty_folder(tmp_path, monkeypatch):
    def refuse(url, **_):
        raise OSError("the tests are offline")

    monkeypatch.setattr(urllib.request, "urlopen", refuse)
    monkeypatch.chdir(tmp_path)
    yield
    fastsvm.unpatch_sklearn()  # The README leaves the patch on, as a program would.


def run_shell(code):
    if any(re.search(pattern, code) for pattern in NOT_RUN):
        return
    if sys.platform == "win32" or not shutil.which("bash"):
        pytest.skip("The rest of this page needs a Unix shell.")
    python = shlex.quote(sys.executable)
    commands = f'python() {{ {python} "$@"; }}; fastsvm() {{ python -m fastsvm "$@"; }}\n'
    package = Path(fastsvm.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(package)}
    subprocess.run(["bash", "-eo", "pipefail", "-c", commands + code], check=True, env=environment)


@each_page
@pytest.mark.filterwarnings("error::FutureWarning")
def test_code_blocks_run(page, monkeypatch):
    text, session = page.read_text(encoding="utf-8"), ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", session)
    blocks = list(FENCE.finditer(text))
    assert 2 * len(blocks) == text.count("```")
    for block in blocks:
        language, code = block.groups()
        assert language in ("python", "sh", "text")
        if language == "python":
            needs = re.findall(r"(?m)^(?:import|from) (dask|distributed|mlflow)\b", code)
            for name in needs + ["skl2onnx"] * ("to_onnx" in code):
                pytest.importorskip(name, exc_type=ImportError)
            padding = "\n" * text.count("\n", 0, block.start(2))  # For the traceback's lines.
            exec(compile(padding + code, str(page), "exec"), vars(session))
        elif language == "sh":
            run_shell(code)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub("`.*?`", "", prose(page))):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", prose(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_page_example_and_picture_is_linked():
    assert set(PAGES[1:]) <= {file for file, _ in links(PAGES[0])}
    linked = {file for page in PAGES for file, _ in links(page)}
    assert {*EXAMPLES.glob("*.py"), *(ROOT / "docs" / "images").glob("*.png")} <= linked


@pytest.mark.parametrize("module", ["", ".io", ".cluster", ".plot", ".textbook"])
def test_the_reference_lists_just_the_public_names(module):
    section = prose(ROOT / "docs" / "api.md").split(f"## `fastsvm{module}`")[1].split("##")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE)))
    assert set(listed) == set(importlib.import_module(f"fastsvm{module}").__all__) - {"__version__"}


@pytest.mark.parametrize("module", ["", ".io"])
def test_the_examples_in_the_reference_run(module):
    module, runner = importlib.import_module(f"fastsvm{module}"), doctest.DocTestRunner()
    for name in module.__all__:
        text = getattr(module, name).__doc__
        runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert runner.failures == 0 < runner.tries


def test_the_citation_names_this_version():
    citation = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"version: {fastsvm.__version__}" in citation.splitlines()


@pytest.fixture
def run(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert Path(f"{name}.png").stat().st_size > 10_000
        return variables

    return run


def test_every_example_has_a_test():
    assert {f"test_{script.stem}" for script in EXAMPLES.glob("*.py")} <= set(globals())


def test_margins(run, capsys):
    run("margins")
    _, margin, from_w, slack, n_support, from_cvxpy = np.loadtxt(
        io.StringIO(capsys.readouterr().out), skiprows=1, unpack=True
    )
    assert np.array_equal(margin, from_w)
    assert np.all(np.diff([margin, slack, n_support]) < 0)
    assert slack[-1] == 0
    assert from_cvxpy.max() < 1e-4


def test_rings(run):
    rings = run("rings")
    assert (len(rings["X"]), len(rings["X_test"])) == (300, 100)
    line, *others = (m.score(rings["X_test"], rings["y_test"]) for m in rings["models"].values())
    assert line < 0.55
    assert others == [1, 1]


def test_other_tasks(run):
    tasks = run("other_tasks")
    assert tasks["regressor"].predict([[np.pi / 2]]) == pytest.approx(1, abs=0.1)
    assert tasks["detector"].predict([[2, 2], [2, -2]]).tolist() == [1, -1]
    assert tasks["search"].best_score_ > 0.9


def test_smo(run, capsys):
    run("smo")
    objectives = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert objectives == pytest.approx([objectives[-1]] * 3, abs=0.002)


def test_kmeans(run):
    inertias = run("kmeans")["right"].lines[0].get_ydata()
    assert np.argmax(inertias[:-1] / inertias[1:]) + 2 == 4


def test_large_file(run):
    example = run("large_file", "100000")
    assert example["n_right"] > 0.85 * example["n_seen"] == 85_000
    assert example["held"][-1] < 1.3 * example["held"][4]
    assert os.listdir() == ["large_file.png"]


def test_steel_plates(run, monkeypatch):
    """On a stand-in: seven clusters in 26 columns, and a last column of noise that drowns them."""
    rng = np.random.default_rng(0)
    y = np.arange(140) % 7
    X = np.c_[rng.normal(size=(7, 26))[y] + rng.normal(0, 0.5, (140, 26)), rng.normal(0, 1e6, 140)]
    np.savez("plates.npz", X=X, y=y)
    np.savetxt("Faults.NNA", np.c_[X, np.eye(7)[y]], delimiter="\t", newline="\r\n")
    served = io.BytesIO()
    with zipfile.ZipFile(served, "w") as archive:
        archive.write("Faults.NNA")

    with pytest.raises(SystemExit, match=r"Cannot download .* Pass a copy"):
        run("steel_plates")
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_, **__: io.BytesIO(served.getvalue()))
    example = run("steel_plates")
    assert example["search"].score(example["X_test"], example["y_test"]) == 1
    for file in ("plates.npz", "Faults.NNA"):
        np.testing.assert_equal(example["load"](file), (X, y))
