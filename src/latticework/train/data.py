"""A corpus as training sees it: cepstra and texts in memory, and a list of what went wrong."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from latticework._runtime.digests import digest_bytes
from latticework._runtime.files import StrPath
from latticework._runtime.threads import core_count, map_ahead
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance, read_corpus
from latticework.io.corpus_textgrids import split_by_textgrid
from latticework.models.features import FRAME_RATE, SAMPLE_RATES, mfcc
from latticework.text import plain_words

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("latticework")

MISMATCH = "its transcript does not seem to match it"
NO_WORDS = "its transcript has no words"
FIVE_HOURS = 5 * 3600 * FRAME_RATE
"""The corpus on which the sizes of models were tuned."""

_NARROW_SHARE = 0.2  # with this share of files below 16 kHz, all are read at 8 kHz
_REPORT_SECONDS, _LONGEST_RUN = 10, 32
_MISSING_SHOWN = 20


class Usable(NamedTuple, Generic[Result]):
    name: str
    utterance: Utterance
    text: str
    loaded: Result


class Clip(NamedTuple):
    """One utterance. `name` is for messages, and `cepstra` is float32 [T, 13].

    A piece of a long recording has an `origin`: the name of the whole, and its own frames there.
    """

    name: str
    speaker: str
    text: str
    cepstra: np.ndarray
    origin: tuple[str, slice] | None = None


@dataclass
class Report:
    """What training could not use as it came.

    Attributes:
        skipped: the reason for each recording that was left out.
        unmatched: the stretches of long recordings, in seconds, that were left out since the text differs.
        doubtful: for each recording that was kept but sounds more like another transcript, that one.
        resampled: the sample rate of each recording that has another than most.
        missing_words: how often each OOV word occurs. Such words are trained as noise.
        guessed_words: how often each word occurs that the lexicon lacks and G2P pronounced.
    """

    skipped: dict[str, str] = field(default_factory=dict)
    unmatched: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    doubtful: dict[str, str] = field(default_factory=dict)
    resampled: dict[str, int] = field(default_factory=dict)
    missing_words: Counter[str] = field(default_factory=Counter)
    guessed_words: Counter[str] = field(default_factory=Counter)

    def leave_out(self, clip: Clip, reason: str) -> None:
        if clip.origin is None:
            self.skipped[clip.name] = reason
        else:
            self.leave_out_frames(*clip.origin)

    def leave_out_frames(self, name: str, frames: slice) -> None:
        """Stretches that meet become one."""
        stretches = [*self.unmatched.get(name, []), (frames.start / FRAME_RATE, frames.stop / FRAME_RATE)]
        starts, ends = map(set, zip(*stretches, strict=True))
        self.unmatched[name] = [*zip(sorted(starts - ends), sorted(ends - starts), strict=True)]

    def lines(self) -> list[str]:
        lines = []
        for words, kind, fate in (
            (self.guessed_words, "that the lexicon lacks", "pronounced by G2P"),
            (self.missing_words, "with no pronunciation", "trained as noise"),
        ):
            if words:
                shown = ", ".join(f"{word} ({count})" for word, count in words.most_common(_MISSING_SHOWN))
                lines.append(
                    f"Words {kind}: {len(words):,}, said {words.total():,} times and {fate}: {shown}"
                    + ", ..." * (len(words) > _MISSING_SHOWN)
                )
        if self.resampled:
            lines.append(f"Recordings with another sample rate than the rest: {len(self.resampled):,}")
            lines += [f"  {name}: {rate} Hz" for name, rate in self.resampled.items()]
        if self.doubtful:
            lines.append(f"Recordings that were kept, but may have the wrong text: {len(self.doubtful):,}")
            lines += [f'  {name}: it sounds like "{text}"' for name, text in sorted(self.doubtful.items())]
        if self.unmatched:
            lines.append("Stretches left out, since the text does not seem to match them:")
            lines += [
                f"  {name}: " + ", ".join(f"{start:.0f} to {end:.0f} s" for start, end in stretches)
                for name, stretches in sorted(self.unmatched.items())
            ]
        if self.skipped:
            lines.append(f"Recordings left out: {len(self.skipped):,}")
            lines += [f"  {name}: {reason}" for name, reason in sorted(self.skipped.items())]
        return lines

    def nothing_left(self) -> LatticeworkError:
        name, reason = next(iter((self.skipped or dict.fromkeys(self.unmatched, MISMATCH)).items()))
        return LatticeworkError(f"training needs speech with transcripts, and has none; {name}: {reason}")


def read_clips(
    corpus: StrPath, encoding: str, report: Report, sample_rate: int | None = None
) -> tuple[list[Clip], int]:
    """The usable utterances, and the rate that they were read at: by default the one that suits them."""
    usable, rate = read_usable(corpus, encoding, report, mfcc, sample_rate)
    clips = [Clip(name, utterance.speaker, text, cepstra) for name, utterance, text, cepstra in usable]
    speakers, minutes = len({clip.speaker for clip in clips}), count_frames(clips) / FRAME_RATE / 60
    log.info("%.1f minutes at %d Hz; recordings: %d, speakers: %d", minutes, rate, len(clips), speakers)
    return clips, rate


def read_usable(
    corpus: StrPath,
    encoding: str,
    report: Report,
    load: Callable[[Recording, int], Result],
    sample_rate: int | None,
) -> tuple[list[Usable[Result]], int]:
    """`read_clips` with any way to `load` a recording at a rate. A FileError leaves the recording out."""
    utterances = [
        part for whole in read_corpus(corpus, encoding=encoding) for part in split_by_textgrid(whole)
    ]

    def each(what: str, action: Callable[[Utterance], Item]) -> dict[Utterance, Item]:
        """Utterances at fault are reported, and take no further part."""

        def attempt(item: Utterance) -> Item | FileError:
            try:
                return action(item)
            except FileError as error:
                return error

        usable = {}
        for item, result in zip(utterances, with_progress(what, attempt, utterances), strict=True):
            if isinstance(result, FileError):
                report.skipped[_name(item)] = result.cause if result.path == item.audio.path else str(result)
            else:
                usable[item] = result
        if not usable:
            raise report.nothing_left()
        utterances[:] = usable
        return usable

    texts = each("Reading transcripts", lambda item: _text(item, encoding))
    rates = each("Opening audio", lambda item: item.audio.stated_rate())
    narrow = np.mean([stated < max(SAMPLE_RATES) for stated in rates.values()]) >= _NARROW_SHARE
    rate = sample_rate or (min if narrow else max)(SAMPLE_RATES)
    loaded = each("Reading audio", lambda item: load(item.audio, rate))

    usual = Counter(rates.values()).most_common(1)[0][0]
    report.resampled = {_name(item): rates[item] for item in utterances if rates[item] != usual}
    return [Usable(_name(item), item, texts[item], loaded[item]) for item in utterances], rate


def corpus_files(corpus: StrPath, encoding: str) -> list[StrPath | None]:
    utterances = read_corpus(corpus, encoding=encoding)
    return [corpus, *(path for each in utterances for path in (each.audio.path, each.text_file))]


def _name(utterance: Utterance) -> str:
    path = utterance.audio.path
    return str(path) if utterance.id == Path(path).stem else f"{path} ({utterance.id})"


def _text(utterance: Utterance, encoding: str) -> str:
    if utterance.fault:
        raise utterance.fault
    text = utterance.read_text(encoding)
    if not plain_words(text):
        raise FileError(utterance.audio.path, NO_WORDS)
    return text


def with_progress(what: str, action: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `action` to each item on all cores, `reporting` how far it is."""
    return list(reporting(what, in_runs(action, items), len(items)))


def in_runs(action: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Apply `action` on all cores. A thread takes a run of items: one may cost less than its handover."""
    lead = 4 * core_count()
    size = min(1 + len(items) // lead, _LONGEST_RUN)
    runs = (items[start : start + size] for start in range(0, len(items), size))
    return itertools.chain.from_iterable(map_ahead(lambda run: [*map(action, run)], runs, lead))


def reporting(what: str, results: Iterable[Result], count: int) -> Iterator[Result]:
    """The same results. If they take long, say now and then how many of `count` have come."""
    reported = time.monotonic()
    for done, result in enumerate(results):
        if time.monotonic() > reported + _REPORT_SECONDS:
            log.info("%s: %d%%", what, 100 * done // count)
            reported = time.monotonic()
        yield result


def count_frames(clips: Sequence[Clip]) -> int:
    return sum(len(clip.cepstra) for clip in clips)


def describe(clips: Sequence[Clip]) -> list[tuple]:
    return [(clip.speaker, clip.text, len(clip.cepstra)) for clip in clips]


def job_digest(corpus: list[tuple], *settings: object) -> str:
    """Tells one training job from another by a description of its corpus, wherever that lies."""
    return digest_bytes(ascii([corpus, settings]).encode(), 64)
