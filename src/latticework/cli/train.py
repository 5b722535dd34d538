"""`latticework train`: make an acoustic model from recordings and their transcripts."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latticework.cli.common import DeviceOption, EncodingOption, SchedulerOption, log

if TYPE_CHECKING:
    from latticework.train.data import Report

train = typer.Typer(help="Train an acoustic model on a corpus.", no_args_is_help=True, rich_markup_mode=None)

Stage = StrEnum("Stage", ["mono", "tri", "lda", "sat"])

CorpusArgument = Annotated[
    str, typer.Argument(metavar="CORPUS", help="A folder of audio with texts, a Kaldi folder or a manifest.")
]
FolderOption = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The model's new folder.")]
ReplaceOption = Annotated[bool, typer.Option("--overwrite", help="Replace a model that the folder holds.")]


@train.command(no_args_is_help=True)
def hmm(
    corpus: CorpusArgument,
    output: FolderOption,
    lexicon: Annotated[
        str | None, typer.Option(metavar="FILE", help="CMUdict, Kaldi or MFA. By default, letters or pinyin.")
    ] = None,
    stage: Annotated[Stage, typer.Option(help="The last stage to train.")] = Stage.sat,
    baum_welch: Annotated[
        bool, typer.Option("--baum-welch", help="Learn from all paths, not only from the best.")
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
    conclude(trained.report, output)


@train.command(no_args_is_help=True)
def hybrid(
    corpus: CorpusArgument,
    output: FolderOption,
    source: Annotated[str, typer.Option("--from", metavar="HMM_DIR", help="What `train hmm` wrote.")],
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, from the size of the corpus.")
    ] = None,
    device: DeviceOption = None,
    encoding: EncodingOption = "utf-8",
    overwrite: ReplaceOption = False,
) -> None:
    """Train a small network on a GMM-HMM system's alignments. If it is killed, the same command resumes."""
    from latticework.train.hybrid import train_hybrid

    trained = train_hybrid(
        corpus, output, source, epochs=epochs, device=device, encoding=encoding, overwrite=overwrite
    )
    conclude(trained.report, output)


def conclude(report: "Report", output: str) -> None:
    for line in report.lines():
        log.warning("%s", line)
    log.info("Wrote %s", output)
    if report.skipped:
        raise typer.Exit(1)
