"""The package's folders import only from those before them, as docs/architecture.md says."""

import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fastsvm"
ARCHITECTURE = (PACKAGE.parent / "docs" / "architecture.md").read_text()
FOLDERS = re.findall(r"^\| `(_\w+)/` \|", ARCHITECTURE, re.MULTILINE)


def imported_by(folder, pattern):
    sources = [
        path for path in (PACKAGE / folder).rglob("*") if re.match(r"\.p(y|x)[xdi]?$", path.suffix)
    ]
    assert sources
    statement = re.compile(rf"^\s*(?:from|c?import) {pattern}", re.MULTILINE)
    return {name for path in sources for name in statement.findall(path.read_text())}


def test_every_folder_is_described():
    assert set(FOLDERS) == {path.parent.name for path in PACKAGE.glob("_*/__init__.py")}


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_earlier_ones(folder):
    assert imported_by(folder, r"fastsvm\.(_\w+)") <= {
        *FOLDERS[: FOLDERS.index(folder) + 1],
        "_version",
    }


@pytest.mark.parametrize("folder", FOLDERS[: FOLDERS.index("_estimators")])
def test_the_numerical_folders_do_without_scikit_learn(folder):
    assert "sklearn" not in imported_by(folder, r"(\w+)")


def test_the_solver_sees_no_kind_of_evaluator():
    assert imported_by("_dual", r"fastsvm\._kernels\.(\w+)") <= {
        "evaluator",
        "loops",
        "matrices",
        "gamma",
    }
