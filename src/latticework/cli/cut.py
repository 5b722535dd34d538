"""`latticework cut`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from latticework.cli.align import utterances_with_texts
from latticework.cli.common import OverwriteOption, SchedulerOption, log
from latticework.cli.signatures import Argument, Option, command
from latticework.errors import LatticeworkError
from latticework.pipeline.cutting import CuttingOptions

if TYPE_CHECKING:
    from latticework.pipeline.cutting.job import TrainingSet

_LISTED = 20


@command
def cut(
    source: Annotated[
        Path, Argument(metavar="AUDIO|CORPUS", help="An audio or video file, or a corpus with texts.")
    ],
    text_file: Annotated[
        Path | None, Argument(metavar="[TEXT_FILE]", help="Plain text, or subtitles.")
    ] = None,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the clips and their lists.")],
    overwrite: OverwriteOption = False,
    options: CuttingOptions,
    scheduler: SchedulerOption = None,
) -> None:
    """Cut recordings into a training set of clips whose text is sure."""
    from latticework.cli.batch import run_job
    from latticework.pipeline.cutting.job import TrainingSet

    utterances = utterances_with_texts(source, text_file, options.encoding)
    made = TrainingSet(output, source, utterances, options, overwrite, text_file)
    try:
        run_job(made.job, made.utterances, text_file is None, made.records, scheduler)
    except SystemExit:  # some recordings failed, and the others are a set all the same
        _finish(made)
        raise
    if not _finish(made):
        raise LatticeworkError("no clip could be kept")


def _finish(made: "TrainingSet") -> bool:
    from latticework.pipeline.cutting.job import LEFT_OUT

    kept, left_out, seconds = made.write_lists()
    if left_out:
        log.info("Left out %d passages, which %s lists:", len(left_out), made.folder / LEFT_OUT)
    for row in left_out[:_LISTED]:
        log.info("  %s  %.1f-%.1f s  %s", row["recording"], row["start"], row["end"], row["reason"])
    if left_out[_LISTED:]:
        log.info("  ...")
    hours = sum(row["duration"] for row in kept) / 3600
    log.info("Kept %d clips in %s: %.3f of %.3f hours", len(kept), made.folder, hours, seconds / 3600)
    return bool(kept)
