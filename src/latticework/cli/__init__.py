"""The `latticework` command. Each command imports its work when it runs, so that --help is quick."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from latticework.errors import LatticeworkError

app = typer.Typer(
    help="Speech to words with times.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _name in ("transcribe", "align", "score", "lm", "graph"):
    if find_spec(f"latticework.cli.{_name}"):
        app.command(_name, no_args_is_help=True)(getattr(import_module(f"latticework.cli.{_name}"), _name))

if find_spec("latticework.cli.train"):
    app.add_typer(import_module("latticework.cli.train").train, name="train")


class _Messages(logging.Handler):
    """Looks up standard error for each message, since a progress bar takes it over while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    log = logging.getLogger("latticework")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    try:
        app(prog_name="latticework")
    except LatticeworkError as error:
        log.error("error: %s", error)
        sys.exit(1)
