"""What grid.py leaves behind: a line for each point's score, and a picture of them."""

import subprocess
from contextlib import closing
from typing import Any, TypeAlias

from fastsvm._cli.console import Status
from fastsvm._files.faults import quoted
from fastsvm._files.rows import blocks_of_lines, parse_numbers, words_of
from fastsvm._files.streams import fault_at, writer

# The score at each point. A point has the powers of 2 for C and gamma, or for one of them.
Scores: TypeAlias = dict[tuple[float, ...], float]
# Powers are rounded, so that the sums of fractional steps match those in a file.
POWER_DIGITS = 9
LARGEST_POWER = 1000


def score_lines(scores: Scores, fields: list[str]) -> str:
    line = "".join(f"{field}={{:.13g}} " for field in fields[:-1]) + f"{fields[-1]}={{:g}}\n"
    return "".join(line.format(*point, score) for point, score in scores.items())


def read_scores(file: Any, fields: list[str]) -> Scores:
    """`fields` names the powers, and then the score."""
    scores: Scores = {}
    with closing(blocks_of_lines(file)) as blocks:
        for number, line in enumerate((line for b in blocks for line in b.splitlines()), 1):
            if not (found := dict(word.partition(b"=")[::2] for word in words_of(line))):
                continue
            if not all(words := [found.get(field.encode(), b"") for field in fields]):
                cause = f"expected a value for each of {', '.join(fields)}; found {quoted(line)}"
                raise fault_at(file, number, cause)
            *powers, score = parse_numbers(file, number, words).tolist()
            if max(map(abs, powers)) >= LARGEST_POWER:
                raise fault_at(file, number, f"a power must be under {LARGEST_POWER} in size")
            scores[tuple(round(power, POWER_DIGITS) for power in powers)] = score
    return scores


def draw(gnuplot: str, file: Any, scores: Scores, measure: str, status: Status) -> None:
    """A heat map of a whole grid, as a PNG file."""
    script = (
        f"set terminal png; set title '{measure}'; set xlabel 'log2(C)'; set ylabel 'log2(gamma)'\n"
        "set autoscale fix; plot '-' with image notitle\n"
        + "".join(f"{c} {gamma} {score}\n" for (c, gamma), score in scores.items())
        + "e\n"
    )
    done = subprocess.run([gnuplot], input=script.encode(), capture_output=True)
    if done.returncode or not done.stdout:
        status.warn(f"gnuplot drew no picture: {quoted(b' '.join(done.stderr.split()))}")
        return
    with writer(file) as write:
        write(done.stdout)
