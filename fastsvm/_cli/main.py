"""Choosing the subcommand, and turning what goes wrong into one line and an exit status."""

import sys
from collections.abc import Sequence

from fastsvm._cli import process, run
from fastsvm._cli.options import UsageError, help_text, parse
from fastsvm._version import __version__

# Each is a module here, whose docstring is its help. All but `run` have `FILES`, `OPTIONS` and
# `run(arguments)`.
COMMANDS = {
    "train": "train a model, as svm-train does",
    "predict": "predict with a model, as svm-predict does",
    "scale": "scale the features of a data file, as svm-scale does",
    "grid": "search C and gamma by cross-validation, as grid.py does",
    "run": "run a Python script, with scikit-learn's SVMs fitted by fastsvm",
}


def _overview() -> str:
    commands = "".join(f"  {name:<9}{summary}\n" for name, summary in COMMANDS.items())
    return (
        f"Usage: fastsvm COMMAND [options] FILE...\n\n{commands}\n"
        "`fastsvm COMMAND --help` explains a command, and `fastsvm --version` prints the version."
    )


def _dispatch(command: str, words: list[str]) -> None:
    if command in ("--help", "-h", "help"):
        print(_overview())
    elif command == "--version":
        print(f"fastsvm {__version__}")
    elif command not in COMMANDS:
        raise UsageError(f"the command must be one of {', '.join(COMMANDS)}; got {command!r}")
    else:
        module = process.import_quickly(f"fastsvm._cli.{command}")
        if "--help" in words or words == ["-h"]:
            print(help_text(command, module.__doc__ or "", module.OPTIONS, module.FILES))
        else:
            module.run(parse(words, module.OPTIONS, module.FILES))
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    command, *words = (sys.argv[1:] if argv is None else argv) or [""]
    name = f"fastsvm {command}" if command in COMMANDS else "fastsvm"
    if command == "run":
        return run.main(words)
    if argv is None:
        process.prepare()
    try:
        _dispatch(command, words)
        return 0
    except KeyboardInterrupt:
        process.end_by_interrupt()
        return 130
    except BrokenPipeError:
        process.drop_unwritten_output()
        return 141
    except UsageError as error:
        cause = f"{error} (see `{name} --help`)"
    except OSError as error:
        process.drop_unwritten_output()
        cause = f"{error.filename}: " * bool(error.filename) + (error.strerror or str(error))
    except MemoryError:
        cause = "not enough memory"
    except ValueError as error:
        cause = str(error)
    print(f"{name}: {' '.join(cause.split())}", file=sys.stderr)
    return 1
