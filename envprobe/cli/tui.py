"""envprobe tui"""

import contextlib
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from envprobe.cli import options
from envprobe.cli.output import emit
from envprobe.facts.errors import InputError
from envprobe.support.text import printable

EXAMPLE = "envprobe tui -f serve.sh"
_NO_TERMINAL = "the TUI needs a terminal (over ssh, use ssh -t); `envprobe check` gives the same verdicts as text"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    parser.set_defaults(rehearses=True)
    parser.add_argument(
        "--fleet",
        metavar="PATH",
        action="append",
        help="a folder or file of fingerprints, for the Fleet screen; repeatable",
    )


def run(arguments: Namespace) -> int:
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        raise InputError(_NO_TERMINAL)
    from envprobe.tui.app import EnvprobeApp

    app = EnvprobeApp(options.inputs_of(arguments), arguments.fleet or ())
    with _on_the_terminal():
        app.run()
    if app.failure is not None:
        raise app.failure
    for command in app.session.unsaved_commands():
        emit(printable(command))
    return 0


@contextlib.contextmanager
def _on_the_terminal() -> Iterator[None]:
    """Textual reads keys from standard input, which may have brought the host, and draws on standard error."""
    if not os.isatty(0):
        try:
            keyboard = os.open("/dev/tty", os.O_RDONLY)
        except OSError as error:
            raise InputError(_NO_TERMINAL) from error
        os.dup2(keyboard, 0)
        os.close(keyboard)
    errors = os.dup(2)
    os.dup2(1, 2)
    try:
        yield
    finally:
        os.dup2(errors, 2)
        os.close(errors)
