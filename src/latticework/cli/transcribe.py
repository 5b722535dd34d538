"""`latticework transcribe`."""

import sys
from pathlib import Path
from typing import Annotated

from latticework.cli.common import FormatOption, OutputOption, OverwriteOption, SchedulerOption
from latticework.cli.signatures import Argument, Option, command
from latticework.errors import OptionsError
from latticework.io.formats import CueLimits
from latticework.pipeline.transcription.options import TranscriptionOptions


@command
def transcribe(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Audio or video files, or corpora.")],
    *,
    output: OutputOption = None,
    format: FormatOption = None,
    overwrite: OverwriteOption = False,
    options: TranscriptionOptions,
    cues: CueLimits,
    stream: Annotated[
        bool, Option("--stream", help="Give words while the audio arrives. INPUT - is standard input.")
    ] = False,
    sample_rate: Annotated[
        int | None,
        Option(min=1000, max=768_000, metavar="HZ", help="Needed for 16-bit samples with no header."),
    ] = None,
    channels: Annotated[
        int | None, Option(min=1, max=64, metavar="N", help="Of 16-bit samples with no header: 1.")
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Turn speech into words with times."""
    if channels and not sample_rate:
        raise OptionsError("samples with no header need --sample-rate as well as --channels")

    from latticework.io.audio.pipes import STANDARD_INPUT
    from latticework.io.corpus import files_of, is_corpus, read_corpus
    from latticework.io.outputs import resolve_output

    many = len(inputs) > 1 or is_corpus(inputs[0])
    if stream or sample_rate or STANDARD_INPUT in inputs:
        if many or scheduler or options.split_channels:
            raise OptionsError(
                "--stream, - and raw samples take one recording, and no --scheduler or --split-channels"
            )
        from latticework.cli.live import transcribe_live, transcribe_whole
        from latticework.cli.live.views import choose_view
        from latticework.io.audio.pcm import Pcm

        # Standard input may be a file too.
        read = f"/dev/fd/{sys.stdin.fileno()}" if inputs[0] == STANDARD_INPUT and sys.stdin else inputs[0]
        view = choose_view(
            inputs[0], stream, output, format, cues, overwrite=overwrite, **options.protected(read)
        )
        raw = Pcm(sample_rate, channels or 1) if sample_rate else None
        (transcribe_live if stream else transcribe_whole)(options, inputs[0], raw, view)
        return

    from latticework.cli.batch import run_job
    from latticework.pipeline.batch.jobs import TranscriptionJob

    utterances = read_corpus(*inputs, encoding=options.encoding)
    rules = options.protected(*inputs, *files_of(utterances, texts=False))
    format, outputs = resolve_output(output, format, "txt", many=many, overwrite=overwrite, **rules)
    job = TranscriptionJob(options, format, cues, as_line=many and not outputs and format == "txt")
    run_job(job, utterances, many, outputs, scheduler)
