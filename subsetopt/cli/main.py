"""The entry point: results go to standard output, and notices and errors to standard error."""

from __future__ import annotations

import gc
import io
import os
import shlex
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import subsetopt
from subsetopt.cli import commands
from subsetopt.cli.call import CALL
from subsetopt.cli.notices import notice
from subsetopt.cli.values import refuse_fractions
from subsetopt.errors import InputError

app = App(
    name="subsetopt",
    help=subsetopt.__doc__,
    version=subsetopt.__version__,
    default_parameter=Parameter(negative=()),
    config=refuse_fractions,
)
for command in commands.ALL:
    app.command(command)


def _say(message: object, prefix: str = "") -> None:
    notice(prefix + " ".join(str(message).split("\n")))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0, 2 for bad input, or 130 if Ctrl-C came before any result."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    CALL.set(shlex.join(["subsetopt", *(sys.argv[1:] if arguments is None else arguments)]))
    said: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            _say(message, "warning: ")

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            function, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            function(*bound.args, **bound.kwargs)
            sys.stdout.flush()
        return 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except InputError as error:
        _say(error.at_command_line, "error: ")
    except CycloptsError as error:
        _say(error, "error: ")
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else error, "error: ")
    except MemoryError:
        _say("There is not enough memory for this table. Leave out some columns.", "error: ")
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    return 2


def run() -> None:
    """Run the program, with the garbage collector seldom active and idle at exit.

    Loading SciPy, scikit-learn and Numba makes no garbage, yet the collector's passes would add a fifth to that time.
    """
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    sys.exit(status)
