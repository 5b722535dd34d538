"""`latticework train`: make an acoustic model from recordings and their transcripts."""

import os
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import click

from latticework.cli.common import DeviceOption, EncodingOption, SchedulerOption, log
from latticework.cli.signatures import Argument, Option, command
from latticework.errors import OptionsError

if TYPE_CHECKING:
    from latticework.train.data import Report

train = click.Group("train", help="Train an acoustic model on a corpus.")

_BY_SIZE = "By default, from the size of the corpus."

Stage = StrEnum("Stage", ["mono", "tri", "lda", "sat"])

CorpusArgument = Annotated[
    str, Argument(metavar="CORPUS", help="A folder of audio with texts, a Kaldi folder or a manifest.")
]
FolderOption = Annotated[str, Option("--output", "-o", metavar="DIR", help="The model's new folder.")]
EpochsOption = Annotated[int | None, Option(metavar="N", min=1, help=_BY_SIZE)]
ReplaceOption = Annotated[bool, Option("--overwrite", help="Replace a model that the folder holds.")]


@train.add_command
@command
def hmm(
    corpus: CorpusArgument,
    output: FolderOption,
    lexicon: Annotated[
        str | None, Option(metavar="FILE", help="CMUdict, Kaldi or MFA. By default, letters or pinyin.")
    ] = None,
    stage: Annotated[Stage, Option(help="The last stage to train.")] = Stage.sat,
    baum_welch: Annotated[
        bool, Option("--baum-welch", help="Learn from all paths, not only from the best.")
    ] = False,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Train a GMM-HMM system. If it is killed, the same command resumes."""
    from latticework.train.gmm_hmm import train_hmm

    last: Any = stage.value
    trained = train_hmm(
        corpus,
        output,
        lexicon,
        stage=last,
        baum_welch=baum_welch,
        encoding=encoding,
        overwrite=overwrite,
        scheduler=scheduler,
    )
    _conclude(trained.report, output)


@train.add_command
@command
def hybrid(
    corpus: CorpusArgument,
    output: FolderOption,
    source: Annotated[str, Option("--from", metavar="HMM_DIR", help="What `train hmm` wrote.")],
    epochs: EpochsOption = None,
    device: DeviceOption = None,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
) -> None:
    """Train a small network on a GMM-HMM system's alignments. If it is killed, the same command resumes."""
    from latticework.train.hybrid import train_hybrid

    trained = train_hybrid(
        corpus, output, source, epochs=epochs, device=device, encoding=encoding, overwrite=overwrite
    )
    _conclude(trained.report, output)


def _positive(value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise click.BadParameter("it must be above 0")
    return value


def _share(value: float) -> float:
    if not 0 <= value < 1:
        raise click.BadParameter("it must be at least 0 and below 1")
    return value


@train.add_command
@command
def ctc(
    corpus: CorpusArgument,
    output: FolderOption,
    init: Annotated[
        str | None, Option(metavar="ID|DIR", help="A Hugging Face CTC model to fine-tune.")
    ] = None,
    attention_weight: Annotated[
        float,
        Option(metavar="W", callback=_share, help="Train a decoder too, with this share of the loss."),
    ] = 0.0,
    epochs: EpochsOption = None,
    learning_rate: Annotated[
        float | None, Option(metavar="R", callback=_positive, help="At its peak. By default, by model.")
    ] = None,
    batch_seconds: Annotated[
        float | None, Option(metavar="S", callback=_positive, help=f"Audio in one step. {_BY_SIZE}")
    ] = None,
    held_out: Annotated[
        str | None, Option(metavar="CORPUS", help="To measure errors on. By default, a few utterances.")
    ] = None,
    device: DeviceOption = None,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
) -> None:
    """Train a Conformer, or fine-tune a pretrained model. If it is killed, the same command resumes."""
    if init is not None and attention_weight:
        raise OptionsError("--init and --attention-weight cannot be used together")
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
        _conclude(trained.report, output)


def _conclude(report: "Report", output: str) -> None:
    for line in report.lines():
        log.warning("%s", line)
    log.info("Wrote %s", output)
    if report.skipped:
        sys.exit(1)
