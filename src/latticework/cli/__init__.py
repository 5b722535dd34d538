"""The `latticework` command. Each command imports its work when it runs, so that --help is quick."""

import io
import logging
import sys
from importlib import import_module

import click

from latticework.cli.terminal import printable
from latticework.errors import LatticeworkError, OptionsError, lack_of_memory

_COMMANDS = ["transcribe", "align", "cut", "serve", "convert", "score", "lm", "graph", "g2p", "train"]
"""Each is in the module of the same name."""

_HELP = ["-h", "--help"]


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{name}"), name) if name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": _HELP, "max_content_width": 110})
def app() -> None:
    """Speech to words with times."""
    if set(_HELP).isdisjoint(sys.argv):
        from latticework._runtime.cache import tidy

        tidy()


class _Messages(logging.Handler):
    """Looks up standard error for each message, since a progress bar takes it over while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        is_error = record.levelno >= logging.ERROR
        print(text.replace("\n", r"\n") if is_error else text, file=sys.stderr, flush=True)


def main() -> None:
    log = logging.getLogger("latticework")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    try:
        sys.exit(app.main(prog_name="latticework", standalone_mode=False) or 0)
    except click.Abort:  # Ctrl-C
        sys.exit(130)
    except click.ClickException as error:  # wrong usage, whose message may quote a file's name
        error.show(usage := io.StringIO())
        log.warning("%s", usage.getvalue().rstrip())
        sys.exit(error.exit_code)
    except Exception as error:
        if not (cause := error if isinstance(error, LatticeworkError) else lack_of_memory(error)):
            raise
        log.error("error: %s", cause)
        sys.exit(2 if isinstance(error, OptionsError) else 1)
