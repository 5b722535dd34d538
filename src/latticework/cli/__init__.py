"""The `latticework` command. Each command imports its work when it runs, so that --help is quick."""

import logging
import sys

import typer

from latticework.cli import align, graph, lm, score, train, train_ctc, transcribe
from latticework.errors import LatticeworkError

app = typer.Typer(
    help="Speech to words with times.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (transcribe.transcribe, align.align, score.score, lm.lm, graph.graph):
    app.command(no_args_is_help=True)(_command)
train.train.command(no_args_is_help=True)(train_ctc.ctc)
app.add_typer(train.train, name="train")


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
