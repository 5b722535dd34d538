"""`latticework score`."""

import itertools
import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import click

from latticework.cli.signatures import Argument, Option, command
from latticework.cli.terminal import printable
from latticework.errors import FileError, OptionsError

if TYPE_CHECKING:
    from latticework.metrics import Difference

log = logging.getLogger("latticework")

_CONTEXT_WORDS = 4


@command
def score(
    reference: Annotated[Path, Argument(help="A corpus, a folder of results, or a file of texts.")],
    hypothesis: Annotated[Path, Argument(help="The same kinds of input.")],
    as_json: Annotated[
        bool, Option("--json", help="Print the totals as JSON, with rates as fractions.")
    ] = False,
    exact: Annotated[bool, Option("--exact", help="Count case and punctuation too.")] = False,
    normalize: Annotated[
        bool, Option("--normalize", help='Score as the public leaderboards do: "$5" is "five dollars".')
    ] = False,
    language: Annotated[
        str, Option(metavar="TAG", help="The texts' language, such as de. --normalize assumes en.")
    ] = "",
    ids: Annotated[
        bool | None, Option("--ids/--no-ids", help="Whether a plain file's lines begin with ids.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The reference's encoding.")] = "utf-8",
) -> None:
    """Count word and character errors, and show where they are."""
    if exact and normalize:
        raise OptionsError("give either --exact or --normalize")
    from latticework.io.formats.references import read_pair
    from latticework.metrics import Errors, compare

    references, hypotheses = read_pair(reference, hypothesis, encoding, ids)
    if not references:
        raise FileError(reference, "it holds no texts")
    if references.keys().isdisjoint(hypotheses):
        raise FileError(
            hypothesis, f"none of its ids is one of the reference's, such as {next(iter(references))}"
        )
    missing = [key for key in references if key not in hypotheses]
    if missing:
        log.warning(
            "%d references have no hypothesis and count as deleted, such as %s", len(missing), missing[0]
        )
    if extra := [key for key in hypotheses if key not in references]:
        log.warning("%d hypotheses have no reference and are left out, such as %s", len(extra), extra[0])

    total = Errors()
    for key, text in references.items():
        errors, differences = compare(
            text, hypotheses.get(key, ""), exact=exact, normalize=normalize, language=language
        )
        total += errors
        if errors.wer and not as_json:
            _print(f"{click.style(printable(key), bold=True)}: {_show(differences)}")
    if not total.words:
        raise FileError(reference, "it holds no words, so there is no error rate")
    if as_json:
        rates = {"wer": total.wer, "cer": total.cer}
        _print(json.dumps(rates | asdict(total) | {"utterances": len(references), "missing": len(missing)}))
    else:
        _print(
            f"WER {total.wer:.2%}: {total.substitutions} substitutions, {total.insertions} insertions and "
            f"{total.deletions} deletions in {total.words} words of {len(references)} utterances\n"
            f"CER {total.cer:.2%}: {total.character_errors} errors in {total.characters} characters"
        )


def _print(text: str) -> None:
    from latticework._runtime.files import blame_stdout

    with blame_stdout():
        click.echo(text)


def _show(differences: "list[Difference]") -> str:
    """Each error as [reference → hypothesis] among a few right words, on a new line if far from the last."""
    from latticework.text import join_words

    parts = []
    for right, runs in itertools.groupby(differences, lambda run: run[0] == "equal"):
        _, olds, news = zip(*runs, strict=True)
        old, new = ([*map(printable, itertools.chain(*words))] for words in (olds, news))
        if not right:
            said, heard = join_words(old) or "∅", join_words(new) or "∅"
            parts.append(f"[{click.style(said, fg='green')} → {click.style(heard, fg='red')}]")
        elif len(old) > 2 * _CONTEXT_WORDS:
            parts.append(f"{join_words(old[:_CONTEXT_WORDS])} …\n    … {join_words(old[-_CONTEXT_WORDS:])}")
        else:
            parts.append(join_words(old))
    return "\n".join(line for line in " ".join(parts).split("\n") if "→" in line)
