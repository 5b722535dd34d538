"""Cutting as a corpus job, and the lists of the set that it makes.

A recording's result is a record of its clips. Workers write the clips themselves, since those of a book would
not fit in a message. Each is replaced whole, with the same bytes, so a task that runs twice is harmless.
"""

import csv
import io
import itertools
import json
import re
import wave
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from latticework._runtime.digests import digest_file
from latticework._runtime.files import StrPath, blame, read_text
from latticework.errors import FileError, OptionsError
from latticework.io.audio.samples import excerpts
from latticework.io.corpus import Utterance, files_of, read_corpus
from latticework.io.corpus_textgrids import with_textgrids
from latticework.io.formats import encode
from latticework.io.formats.json import parse_results
from latticework.io.formats.page.sound import replayable
from latticework.io.outputs import Outputs, Receipt
from latticework.pipeline.batch import Product
from latticework.pipeline.batch.corpora import RunSummary
from latticework.pipeline.batch.jobs import AlignmentJob
from latticework.pipeline.batch.runner import run_corpus
from latticework.pipeline.cutting import CuttingOptions
from latticework.pipeline.cutting.planning import plan_clips

CLIPS, RECORDS = "clips", ".cuts"
MANIFEST, METADATA, LEFT_OUT = "manifest.jsonl", "metadata.csv", "left-out.csv"
_VERSION = 1
# By such a word in its name, `datasets` would put a clip into a split of its own, and leave the others out.
_SPLIT = re.compile(
    r"(?<![a-zA-Z])(?:train(?:ing)?|test(?:ing)?|dev|val(?:id(?:ation)?)?|eval(?:uation)?)(?![a-zA-Z])"
)

Row = dict[str, Any]


@dataclass(frozen=True)
class CuttingJob(AlignmentJob):
    options: CuttingOptions
    folder: Path = Path()
    overwrite: bool = False

    def portable(self) -> Self:
        return replace(super().portable(), folder=self.folder.resolve())

    def run(self, loaded: Any, utterance: Utterance, shared: Any, watch: Callable[[float], None]) -> Product:
        if not (self.folder / RECORDS).is_dir():
            raise FileError(
                self.folder, "a worker cannot see this folder; -o must be on a disk that all share"
            )
        utterance = replace(utterance, audio=replayable(utterance.audio))
        [transcript] = parse_results(super().run(loaded, utterance, shared, watch).content.decode())
        planned = plan_clips(transcript, self.options.min_seconds, self.options.max_seconds)
        clips, rate = [clip for clip in planned if not clip.fault], utterance.audio.stated_rate()
        files = Outputs(self.folder / CLIPS, ".wav", inputs=[utterance.audio.path], overwrite=self.overwrite)
        receipt = Receipt("clip", recording=digest_file(utterance.audio.path))
        stem = _SPLIT.sub(lambda word: word[0].capitalize(), utterance.id)
        names, kept = (f"{stem}-{number:04d}" for number in itertools.count(1)), []
        ranges = [(round(clip.start * rate), round(clip.end * rate)) for clip in clips]
        for clip, samples, name in zip(clips, excerpts(utterance.audio, rate, ranges), names, strict=False):
            files.write(name, _wav(samples, rate), receipt)
            speaker = f"{utterance.id}/{clip.speaker}" if clip.speaker else utterance.speaker
            facts = {"duration": round(len(samples) / rate, 4), "speaker": speaker}
            facts |= {"recording": utterance.id, "start": round(clip.start + utterance.audio.start, 4)}
            kept.append({"audio_filepath": f"{CLIPS}/{name}.wav", "text": clip.text, **facts})
        for name in itertools.takewhile(lambda name: files.target(name).exists(), names):
            if files.check(name):  # an earlier run made more clips
                files.target(name).unlink()
        lost = [
            {
                "recording": utterance.id,
                "start": round(c.start + utterance.audio.start, 2),
                "end": round(c.end + utterance.audio.start, 2),
                "reason": c.fault,
                "text": c.text,
            }
            for c in planned
            if c.fault
        ]
        record = {"version": _VERSION, "seconds": transcript.duration, "kept": kept, "left_out": lost}
        return Product(json.dumps(record).encode(), {})


def _wav(samples: np.ndarray, rate: int) -> bytes:
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes())
    return content.getvalue()


class Contents(NamedTuple):
    """The rows of a set's lists, and the length of the recordings that it was cut from."""

    kept: list[Row]
    left_out: list[Row]
    seconds: float


class TrainingSet:
    """A folder of clips. Its lists cover every recording that any run has cut into it."""

    def __init__(
        self,
        folder: StrPath,
        source: StrPath,
        utterances: Sequence[Utterance],
        options: CuttingOptions,
        overwrite: bool,
        text_file: StrPath | None = None,
    ) -> None:
        self.folder, own = Path(folder), (Path(folder) / CLIPS).resolve()
        if self.folder.resolve() == Path(source).resolve():
            raise OptionsError(f"-o {folder}: the clips need a folder of their own")
        # The folder may lie inside the corpus, where a rerun finds the clips.
        self.utterances = [each for each in utterances if each.audio.path.parent.resolve() != own]
        if not self.utterances:
            raise OptionsError(f"-o {folder}: its {CLIPS} folder holds the input; choose another -o")
        rules = options.protected(source, text_file, *files_of(self.utterances, texts=True))
        self._lists = Outputs(self.folder, "", overwrite=overwrite, **rules)
        self.records = Outputs(self.folder / RECORDS, ".json", overwrite=overwrite)
        self.job = CuttingJob(options, folder=self.folder, overwrite=overwrite)
        for name in (MANIFEST, METADATA, LEFT_OUT):
            self._lists.check(name)
        for record in (self.records.target(each.id) for each in self.utterances):
            if record.is_file() and len(self._present(rows := _read_record(record)["kept"])) < len(rows):
                with blame(record):
                    record.unlink()  # so that it is cut again

    def write_lists(self) -> Contents:
        records = [_read_record(path) for path in sorted((self.folder / RECORDS).glob("*.json"))]
        kept = self._present([row for record in records for row in record["kept"]])
        lost = [row for record in records for row in record["left_out"]]
        contents = {
            MANIFEST: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in kept),
            METADATA: _table(["file_name", "text", "duration", "speaker", "recording", "start"], kept),
            LEFT_OUT: _table(["recording", "start", "end", "reason", "text"], lost),
        }
        for name, content in contents.items():
            self._lists.write(name, encode(content), Receipt("list"))
        return Contents(kept, lost, sum(record["seconds"] for record in records))

    def _present(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if (self.folder / row["audio_filepath"]).is_file()]


def _read_record(path: Path) -> dict[str, Any]:
    try:
        if (record := json.loads(read_text(path)))["version"] > _VERSION:
            raise FileError(path, "this record is from a newer version of latticework; upgrade to use it")
    except (ValueError, KeyError, TypeError) as error:
        raise FileError(path, "this record is damaged; delete it, and its recording is cut again") from error
    return record


def _table(header: list[str], rows: list[Row]) -> str:
    csv.writer(content := io.StringIO(), lineterminator="\n").writerows([header, *map(dict.values, rows)])
    return content.getvalue()


def cut_corpus(
    corpus: StrPath, output: StrPath, *, scheduler: str | None = None, overwrite: bool = False, **options: Any
) -> RunSummary:
    """As `align_corpus`, to make a training set in the folder `output`. See `CuttingOptions`."""
    chosen, summary = CuttingOptions(**options), RunSummary()
    utterances = with_textgrids(read_corpus(corpus, encoding=chosen.encoding))
    made = TrainingSet(output, corpus, utterances, chosen, overwrite)
    for outcome in run_corpus(made.job, made.utterances, made.records, scheduler):
        summary.add(outcome)
    made.write_lists()
    return summary
