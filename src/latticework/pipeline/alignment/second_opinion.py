"""A second model listens again wherever the first leaves doubt.

The first has the finer frames, and the second hears better. A word is wrong only if neither finds it. Of
clear speech the second hears about a tenth.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticework.models.protocol import AcousticModel
from latticework.pipeline.alignment.confusion_network import ConfusionNetwork, confusion_network
from latticework.pipeline.alignment.evidence import doubtful_stretches, force_text, has_time, is_clear
from latticework.pipeline.alignment.matching import SURE, Match, Stretches, bounds, match_text, within
from latticework.pipeline.alignment.reading import Reading
from latticework.pipeline.alignment.spelling import Script, letters_of, spell
from latticework.transcript import Sound

_CONTEXT = np.array([-0.8, 0.8])  # seconds
_CLIP = 12.0  # seconds of a recording that is heard again whole, since context helps and costs little
_LONG = 4.0  # seconds of clear speech that differ from the text beyond any doubt
_SAME = 0.25  # seconds within which two models have heard the same word
_PHRASE = 20  # letters
_SHIFT = np.array([0.0, 0.06])  # from the first and last spike of a word's pieces to those of its letters


class Second(NamedTuple):
    """A sound that can be read again, and what gives the model that is to hear it."""

    sound: Sound
    model: Callable[[], AcousticModel]


@dataclass(frozen=True)
class Excerpts:
    """Some spans [N, 2] of a sound, in seconds, one after the other."""

    sound: Sound
    spans: np.ndarray

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        spans, at = np.rint(self.spans * sample_rate).astype(int), 0
        for block in self.sound.blocks(sample_rate):
            near = spans[
                np.searchsorted(spans[:, 1], at, "right") : np.searchsorted(spans[:, 0], at + len(block))
            ]
            yield from (block[max(start - at, 0) : end - at] for start, end in near)
            if (at := at + len(block)) >= spans[-1, 1]:
                return

    def in_whole(self, spikes: np.ndarray) -> np.ndarray:
        """From spans [N, 2] in the excerpts to the same in the whole sound. None reaches into the next."""
        ends = np.cumsum(np.diff(self.spans))
        own = np.searchsorted(ends, np.nan_to_num(spikes.mean(axis=1))).clip(max=len(ends) - 1)
        return (spikes + (self.spans[own, 1] - ends[own])[:, None]).clip(
            self.spans[own, :1], self.spans[own, 1:]
        )


def open_questions(match: Match, heard: ConfusionNetwork, script: Script) -> Stretches:
    """The doubts, less the passages that plainly were not read or not written down."""
    doubts = doubtful_stretches(match, script, heard.emissions.duration)
    is_long, is_well_heard = np.diff(doubts.spans)[:, 0] > _LONG, is_clear(heard, doubts.spans)
    has_timed_words = doubts.total(match.is_timed) > 0
    is_plain = np.where(is_long, is_well_heard, ~has_time(doubts, script, heard.emissions))
    return doubts[~(is_plain & ~has_timed_words) & ~(is_long & (doubts.first == doubts.stop))]


class Opinion(NamedTuple):
    """What the second model `heard` in the `excerpts`, and its `match` of the text's words `there`."""

    questions: Stretches
    excerpts: Excerpts
    there: np.ndarray
    heard: ConfusionNetwork
    script: Script
    match: Match


def hear_again(
    second: Second, questions: Stretches, match: Match, reading: Reading, duration: float
) -> Opinion:
    excerpts, there = _excerpts_for(questions, match, second.sound, duration)
    model = second.model()
    alphabet = letters_of(model.vocabulary)
    script = spell(reading, alphabet).take(there)
    heard = confusion_network(model.emission_chunks(excerpts), alphabet, script, reading.language)
    return Opinion(questions, excerpts, there, heard, script, match_text(heard, script))


def _excerpts_for(
    questions: Stretches, match: Match, sound: Sound, duration: float
) -> tuple[Excerpts, np.ndarray]:
    """What the second model is to hear, and the words of the text that belong to it."""
    spikes = match.words["spikes"]
    timed = spikes[match.is_timed]
    spans = questions.spans + _CONTEXT
    if len(timed):  # no word is cut in two
        joints = np.concatenate([[0], (timed[:-1, 1] + timed[1:, 0]) / 2, [duration]])
        starts = joints[np.searchsorted(joints, spans[:, 0].clip(0), "right") - 1]
        ends = joints[np.searchsorted(joints, spans[:, 1].clip(max=duration))]
        spans = np.column_stack([starts, ends]).clip(spans - 0.5, spans + 0.5)
    spans = np.array([[0, duration]]) if duration <= _CLIP else spans.clip(0, duration).round(3)
    groups = bounds(spans[:, 0] > np.append(-1, spans[:-1, 1]))
    spans = np.column_stack([spans[groups[:, 0], 0], spans[groups[:, 1], 1]])
    is_there = within(np.nan_to_num(spikes.mean(axis=1), nan=-1), spans) | questions.words(len(spikes))
    return Excerpts(sound, spans), np.flatnonzero(is_there)


def merge(first: Match, first_heard: ConfusionNetwork, opinion: Opinion, trust_text: bool) -> Match:
    """The second model says what was spoken in the `questions`, and the first when, wherever they agree."""
    questions, excerpts, there, heard, script, second = opinion
    second = force_text(second, heard, script, trust_text)
    is_asked = questions.words(len(first.words))[there]
    asked, theirs = there[is_asked], second.words[is_asked]
    theirs["spikes"] = excerpts.in_whole(theirs["spikes"] + _SHIFT)
    words = first.words.copy()
    ours, words[asked] = words[asked], theirs

    agree = (np.abs(ours["spikes"] - theirs["spikes"]) < _SAME).all(axis=1)
    words["spikes"][asked[agree]] = ours["spikes"][agree]
    # What only the first has heard stands if the second has left it room.
    spikes = words["spikes"]
    earliest = np.fmax.accumulate(np.append(0, spikes[:, 1]))[asked]
    latest = np.fmin.accumulate(np.append(spikes[:, 0], np.inf)[::-1])[::-1][asked + 1]
    fits = (ours["spikes"][:, 0] > earliest - _SAME) & (ours["spikes"][:, 1] < latest + _SAME)
    is_better = fits & (ours["confidence"] > np.maximum(theirs["confidence"], 1 - SURE))
    is_missed = theirs["forced"] & np.isnan(theirs["spikes"][:, 0])
    is_better |= fits & is_missed & (2 * ours["evidence"] > ours["letters"])
    is_better |= _passed_over(first_heard, opinion).words(len(words))[asked]
    words[asked[is_better]] = ours[is_better]

    gaps = second.gaps.copy()
    gaps["spikes"] = excerpts.in_whole(gaps["spikes"] + _SHIFT)
    for gap in gaps["spikes"]:
        same = first.gaps["spikes"][(np.abs(first.gaps["spikes"] - gap) < _SAME).all(axis=1)]
        gap[:] = same[0] if len(same) else gap
    wider = questions.spans + np.array([-0.1, 0.1])
    gaps = np.concatenate(
        [
            first.gaps[~within(first.gaps["spikes"].mean(axis=1), wider)],
            gaps[within(gaps["spikes"].mean(axis=1), wider)],
        ]
    )
    return Match(words, gaps[np.argsort(gaps["spikes"][:, 0])])


def _passed_over(first: ConfusionNetwork, opinion: Opinion) -> Stretches:
    """The questions in which the second model wrote little of a phrase or more that the first heard.

    Where voices overlap it may write nothing for many seconds, and that is no silence.
    """
    ours, theirs = (each.spikes(np.column_stack([each.said] * 2)) for each in (first, opinion.heard))
    first_letters, second_letters = (
        np.diff(np.searchsorted(times[:, 0], opinion.questions.spans))[:, 0]
        for times in (ours, opinion.excerpts.in_whole(theirs))
    )
    return opinion.questions[first_letters > 2 * second_letters + _PHRASE]
