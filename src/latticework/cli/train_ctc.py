"""`latticework train ctc`: train a CTC network from scratch, or fine-tune a pretrained one."""

import os
from typing import Annotated

import typer

from latticework.cli.common import DeviceOption, EncodingOption
from latticework.cli.train import CorpusArgument, FolderOption, ReplaceOption, conclude

_BY_SIZE = "By default, from the size of the corpus."


def _positive(value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise typer.BadParameter("it must be above 0")
    return value


def _share(value: float) -> float:
    if not 0 <= value < 1:
        raise typer.BadParameter("it must be at least 0 and below 1")
    return value


def ctc(
    corpus: CorpusArgument,
    output: FolderOption,
    init: Annotated[
        str | None, typer.Option(metavar="ID|DIR", help="A Hugging Face CTC model to fine-tune.")
    ] = None,
    attention_weight: Annotated[
        float,
        typer.Option(metavar="W", callback=_share, help="Train a decoder too, with this share of the loss."),
    ] = 0.0,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help=_BY_SIZE)] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="R", callback=_positive, help="At its peak. By default, by model.")
    ] = None,
    batch_seconds: Annotated[
        float | None, typer.Option(metavar="S", callback=_positive, help=f"Audio in one step. {_BY_SIZE}")
    ] = None,
    held_out: Annotated[
        str | None, typer.Option(metavar="CORPUS", help="To measure errors on. By default, a few utterances.")
    ] = None,
    device: DeviceOption = None,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
) -> None:
    """Train a Conformer, or fine-tune a pretrained model. If it is killed, the same command resumes."""
    if init is not None and attention_weight:
        raise typer.BadParameter("--init and --attention-weight cannot be used together")
    from latticework.train.ctc import train_ctc

    trained = train_ctc(
        corpus,
        output,
        init,
        attention_weight=attention_weight,
        epochs=epochs,
        learning_rate=learning_rate,
        batch_seconds=batch_seconds,
        held_out=held_out,
        device=device,
        encoding=encoding,
        overwrite=overwrite,
    )
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
        conclude(trained.report, output)
