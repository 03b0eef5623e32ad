"""Sweep rows, features and classes on a coarse grid, and draw fastsvm's leads as a heat map.

Peers are stopped at a limit, and a lead over a stopped one is a lower bound. No answer is judged.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .contenders import CONTENDERS
from .generators import BUILT_IN, identities
from .leads import Lead
from .records import OURS, PHASES, REFERENCE
from .runner import Options, run_row
from .workloads import Workload

ROWS, FEATURES, CLASSES = (50, 400, 3000, 20_000), (10, 300, 10_000, 100_000), (2, 10, 100, 1000)
MOST_VALUES = 40_000_000
# Past this many classes, oneDAL takes more memory than many machines have.
MOST_ONEDAL_CLASSES = 100

Cell = tuple[int, int, int]


def measure(cell: Cell, kernel: str, limit: float, out: Path) -> dict[str, Lead | None]:
    n, d, k = cell
    name, n_each = f"{n}x{d}x{k}", -(-(n + min(n, 500)) // k)
    BUILT_IN[name] = partial(identities, k, n_each, d, 0.3 + d**0.4 / 4)  # The classes overlap.
    row = Workload(name, name, n, "float32", "SVC", {"kernel": kernel, "C": 10}, peer_limit=limit)
    names = [OURS, REFERENCE, *["onedal"] * (k <= MOST_ONEDAL_CLASSES)]
    installed = [name for name in names if CONTENDERS[name].installed()]
    outcome = run_row(row, Options(installed, out, out, cut_after=0.2, judge=False))
    return {phase: outcome.lead(phase) for phase in PHASES}


def label(lead: Lead | None) -> str:
    return "-" if lead is None else f"{'>' * lead.at_least}{lead.ratio:.{int(lead.ratio < 10)}f}"


def draw(leads: dict[Cell, dict[str, Lead | None]], path: Path) -> None:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    panels = figure.subplots(len(PHASES), len(CLASSES), sharex=True, sharey=True)
    for (phase, k), axes in zip(product(PHASES, CLASSES), panels.flat, strict=True):
        ratios = np.full((len(ROWS), len(FEATURES)), np.nan)
        for (i, n), (j, d) in product(enumerate(ROWS), enumerate(FEATURES)):
            if lead := leads.get((n, d, k), {}).get(phase):
                ratios[i, j] = lead.ratio
                axes.text(j, i, label(lead), ha="center", va="center")
        axes.imshow(ratios, cmap="YlGn", norm=LogNorm(1, 300), aspect="auto")
        axes.set_title(f"{phase}, {k:,} classes", fontsize="medium")
        axes.set_xticks(range(len(FEATURES)), [f"{d:,}" for d in FEATURES], fontsize="small")
        axes.set_yticks(range(len(ROWS)), [f"{n:,}" for n in ROWS])
    figure.suptitle("Times sooner than the fastest peer")
    figure.supxlabel("features")
    figure.supylabel("rows")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("--kernel", default="rbf")
    parser.add_argument("--peer-limit", type=float, default=15, metavar="SECONDS")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "out")
    options, leads = parser.parse_args(), {}
    for n, d, k in product(ROWS, FEATURES, CLASSES):
        if n >= 3 * k and n * d <= MOST_VALUES:
            found = leads[n, d, k] = measure(
                (n, d, k), options.kernel, options.peer_limit, options.out
            )
            print(
                f"{n} x {d}, {k} classes:", *(f"{p} {label(found[p])}" for p in PHASES), flush=True
            )
    draw(leads, options.out / "sweep.png")


if __name__ == "__main__":
    main()
