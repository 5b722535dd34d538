"""`latticework train`. Each command's parameters are those of its function in Python."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import click

import latticework as lw
from latticework.cli.common import DeviceOption, EncodingOption, SchedulerOption, log
from latticework.cli.signatures import Argument, Option, command

if TYPE_CHECKING:
    from latticework.train.data import Report

train = click.Group("train", help="Train an acoustic model on a corpus.")

_BY_SIZE = "By default, from the size of the corpus."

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
    stage: Annotated[Literal["mono", "tri", "lda", "sat"], Option(help="The last stage to train.")] = "sat",
    baum_welch: Annotated[bool, Option(help="Learn from all paths, not only from the best.")] = False,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Train a GMM-HMM system. If it is killed, the same command resumes."""
    _conclude(lw.train_hmm(**locals()).report, output)


@train.add_command
@command
def hybrid(
    corpus: CorpusArgument,
    output: FolderOption,
    source: Annotated[str, Option("--from", metavar="HMM_DIR", help="What `train hmm` wrote.")],
    loss: Annotated[
        Literal["mmi", "cross-entropy"], Option(help="Lattice-free MMI, or each frame's cross-entropy.")
    ] = "mmi",
    epochs: EpochsOption = None,
    device: DeviceOption = None,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
) -> None:
    """Train a small network on a GMM-HMM system's alignments. If it is killed, the same command resumes."""
    _conclude(lw.train_hybrid(**locals()).report, output)


@train.add_command
@command
def ctc(
    corpus: CorpusArgument,
    output: FolderOption,
    init: Annotated[str | None, Option(metavar="ID|DIR", help="A pretrained CTC model to fine-tune.")] = None,
    attention_weight: Annotated[
        float, Option(metavar="W", help="Train a decoder too, with this share of the loss.")
    ] = 0.0,
    epochs: EpochsOption = None,
    learning_rate: Annotated[
        float | None, Option(metavar="R", help="At its peak. Default: by model.")
    ] = None,
    batch_seconds: Annotated[float | None, Option(metavar="S", help=f"Audio in one step. {_BY_SIZE}")] = None,
    held_out: Annotated[
        str | None, Option(metavar="CORPUS", help="To measure errors on. By default, a few utterances.")
    ] = None,
    device: DeviceOption = None,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
) -> None:
    """Train a Conformer, or fine-tune a pretrained model. If it is killed, the same command resumes."""
    report = lw.train_ctc(**locals()).report
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
        _conclude(report, output)


def _conclude(report: "Report", output: str) -> None:
    for line in report.lines():
        log.warning("%s", line)
    log.info("Wrote %s", output)
    if report.skipped:
        sys.exit(1)
