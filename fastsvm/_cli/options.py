"""Flags in LIBSVM's style, which argparse cannot read: `-h 0`, `-w-1 5`, `-log2g -1,-9,-2`."""

import sys
import textwrap
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from fastsvm._estimators.parameters import COMMON_RULES, Rule


class UsageError(ValueError):
    """The words on the command line are wrong."""


class Option(NamedTuple):
    flag: str
    name: str
    # A word for each value that follows the flag. With none, it is a switch. A value in brackets
    # can be left out, and is then True.
    values: str
    help: str
    default: Any = None
    rule: Rule | None = None  # For a number.
    # Whether it has an effect, given the options listed before it. If not, any value will do.
    applies: Callable[[Any], bool] = lambda _: True
    # What is joined to the flag, as the label is in -w1. The value is then a list of pairs.
    suffix: str = ""


def to_number(word: str) -> int | float:
    value = float(word)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def up_to(last: int) -> Rule:
    description = "0 or 1" if last == 1 else f"an int from 0 to {last}"
    return Rule(description, lambda value: isinstance(value, int) and 0 <= value <= last)


DATA_FILE = "LIBSVM data, which may be .gz, .bz2 or .xz; - is standard input"
QUIET = Option("-q", "quiet", "", "print nothing but warnings and errors", False)
THREADS = Option(
    "-j", "n_jobs", "threads", "the number of threads; -1 is every core", -1, COMMON_RULES["n_jobs"]
)


def _value(option: Option, word: str) -> Any:
    if option.rule is None:
        return word
    try:
        if option.rule.accepts(value := to_number(word)):
            return value
    except ValueError:
        pass
    raise UsageError(f"{option.flag} takes {option.rule.description}; got {word!r}")


def _setting(option: Option, uses: list[tuple[str, list[str]]], applies: bool) -> Any:
    """From the suffix and the values of each use of a flag. The last use counts, as in LIBSVM."""
    if option.suffix:
        return [(suffix, _value(option, word) if applies else word) for suffix, [word] in uses]
    if not (uses and applies):
        return option.default
    values = [_value(option, word) for word in uses[-1][1]]
    return values[0] if len(values) == 1 else values or True


def _find(word: str, options: Sequence[Option]) -> Option:
    for option in options:
        if word.startswith(option.flag) if option.suffix else word == option.flag:
            return option
    raise UsageError(f"unknown option {word!r}")


def parse(words: Sequence[str], options: Sequence[Option], files: Mapping[str, str]) -> Any:
    """An attribute for each option and file. A file in brackets is None if it is left out."""
    uses: dict[str, list[tuple[str, list[str]]]] = {option.name: [] for option in options}
    given: list[str] = []
    rest = deque(words)
    while rest:
        if (word := rest.popleft()) == "--":
            given += rest
            break
        if word == "-" or not word.startswith("-"):
            given.append(word)
            continue
        option = _find(word, options)
        wanted = option.values.split()
        if option.values.startswith("["):
            has_spare = rest and len(rest) + len(given) > len(files)
            wanted = wanted if has_spare and not rest[0].startswith("-") else []
        if len(rest) < len(wanted):
            raise UsageError(f"{word} must be followed by {' and '.join(wanted)}")
        uses[option.name].append((word.removeprefix(option.flag), [rest.popleft() for _ in wanted]))
    found = SimpleNamespace()
    for option in options:
        setattr(found, option.name, _setting(option, uses[option.name], option.applies(found)))
    if not sum(not name.startswith("[") for name in files) <= len(given) <= len(files):
        raise UsageError(f"expected {' '.join(files)}; got {' '.join(given) or 'no files'}")
    for position, name in enumerate(files):
        setattr(found, name.strip("[]"), given[position] if position < len(given) else None)
    return found


def source(name: str) -> Any:
    return sys.stdin.buffer if name == "-" else name


def destination(name: str) -> Any:
    return sys.stdout.buffer if name == "-" else name


def help_text(
    command: str, summary: str, options: Sequence[Option], files: Mapping[str, str]
) -> str:
    def entry(term: str, text: str) -> str:
        indent = " " * 20
        return textwrap.fill(text, 80, initial_indent=f"  {term:<17} ", subsequent_indent=indent)

    lines = [f"Usage: fastsvm {command} [options] {' '.join(files)}", "", summary.strip(), ""]
    lines += [entry(name.strip("[]"), text) for name, text in files.items()]
    lines += ["", "Options:"]
    for option in options:
        default = f" (default {option.default})" * (
            option.default is not None and bool(option.values)
        )
        lines.append(entry(f"{option.flag}{option.suffix} {option.values}", option.help + default))
    return "\n".join(lines)
