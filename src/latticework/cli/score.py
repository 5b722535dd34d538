"""`latticework score`."""

import itertools
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from latticework._runtime.files import blame_stdout
from latticework.cli.common import EncodingOption, log
from latticework.errors import FileError
from latticework.text import join_words

if TYPE_CHECKING:
    from latticework.metrics import Difference

_CONTEXT_WORDS = 4


def score(
    reference: Annotated[Path, typer.Argument(help="A corpus, a folder of results, or a file of texts.")],
    hypothesis: Annotated[Path, typer.Argument(help="The same kinds of input.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the totals as JSON, with rates as fractions.")
    ] = False,
    exact: Annotated[bool, typer.Option("--exact", help="Count case and punctuation too.")] = False,
    ids: Annotated[
        bool | None, typer.Option("--ids/--no-ids", help="Whether a plain file's lines begin with ids.")
    ] = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Count word and character errors, and show where they are."""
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
        errors, differences = compare(text, hypotheses.get(key, ""), exact=exact)
        total += errors
        if errors.wer and not as_json:
            _print(f"{typer.style(key, bold=True)}: {_show(differences)}")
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
    with blame_stdout():
        typer.echo(text)


def _show(differences: "list[Difference]") -> str:
    """Each error as [reference → hypothesis] among a few right words, on a new line if far from the last."""
    parts = []
    for right, runs in itertools.groupby(differences, lambda run: run[0] == "equal"):
        _, olds, news = zip(*runs, strict=True)
        old, new = list(itertools.chain(*olds)), list(itertools.chain(*news))
        if not right:
            said, heard = join_words(old) or "∅", join_words(new) or "∅"
            parts.append(f"[{typer.style(said, fg='green')} → {typer.style(heard, fg='red')}]")
        elif len(old) > 2 * _CONTEXT_WORDS:
            parts.append(f"{join_words(old[:_CONTEXT_WORDS])} …\n    … {join_words(old[-_CONTEXT_WORDS:])}")
        else:
            parts.append(join_words(old))
    return "\n".join(line for line in " ".join(parts).split("\n") if "→" in line)
