"""The `latticework` command. Each command imports its work when it runs, so that --help is quick."""

import io
import logging
import sys
from pkgutil import resolve_name

import typer

from latticework.cli.common import log
from latticework.cli.terminal import printable
from latticework.errors import LatticeworkError, OptionsError, lack_of_memory

_COMMANDS = ("transcribe", "align", "score", "lm", "graph", "train")
"""Each is a function or a group of commands, in the module of the same name."""


class _Messages(logging.Handler):
    """Looks up standard error for each message, since a progress bar takes it over while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        is_error = record.levelno >= logging.ERROR
        print(text.replace("\n", r"\n") if is_error else text, file=sys.stderr, flush=True)


def _start() -> None:
    """Speech to words with times."""
    if sys.argv[2:] and {"-h", "--help"}.isdisjoint(sys.argv):
        from latticework._runtime.cache import tidy

        tidy()


def _app(first_argument: list[str]) -> typer.Typer:
    """With only the command that is asked for, if one is."""
    app = typer.Typer(
        callback=_start,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [name for name in first_argument if name in _COMMANDS] or _COMMANDS:
        command = resolve_name(f"latticework.cli.{name}:{name}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(no_args_is_help=True)(command)
    return app


def main() -> None:
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    try:
        sys.exit(_app(sys.argv[1:2])(prog_name="latticework", standalone_mode=False) or 0)
    except typer.TyperException as error:  # wrong usage, whose message may quote a file's name
        error.show(usage := io.StringIO())  # type: ignore[attr-defined]
        log.warning("%s", usage.getvalue().rstrip())
        sys.exit(error.exit_code)
    except Exception as error:
        if not (cause := error if isinstance(error, LatticeworkError) else lack_of_memory(error)):
            raise
        log.error("error: %s", cause)
        sys.exit(2 if isinstance(error, OptionsError) else 1)
