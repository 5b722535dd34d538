"""Deciding what was spoken, where the model did not hear the text.

A word is unspoken only on evidence: there is no time for it, or silence, or other speech that is clearly
heard. Where the model merely hears badly, the text is right.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from latticework.pipeline.alignment.confusion_network import ConfusionNetwork
from latticework.pipeline.alignment.matching import SURE, Match, Stretches, bounds, match_text, within
from latticework.pipeline.alignment.spelling import Script
from latticework.text import Break
from latticework.transcript import LOUDNESS_RATE, Emissions

CLEAR = 0.9
"""The `ConfusionNetwork.clarity` from which what a model heard, and did not hear, is evidence."""

FASTEST = 0.035
"""Seconds a letter, over a passage."""

# Counts of letters are in Latin ones.
_FOOTHOLD = 8  # letters of sure words in a row, which chance does not give
_AROUND = np.array([-1.5, 1.5])  # seconds over which clarity is judged
_ONE_WORD = 1.5  # seconds, in which the model may be unsure of a word that it does not know
_SLURRED = 3  # letters that can be said in no time at all
_DROWNED = 30  # and that can be lost beneath another voice
_QUICKEST, _SLOWEST = 0.05, 0.2  # seconds a letter
_SPEECH_RANGE = 15  # dB below a spoken word's peak at which a sound may still be speech
_OWN_SOUND = 0.03  # seconds beyond its spikes that surely belong to a word
_MOST_CHANGED = 2  # words that count as changed, and not as unspoken beside a gap
_COMPANY = 4  # words on each side that, if all are sure, show that the model hears well
_TALK = 25  # words within which an "um" or a "yeah" shows a conversation
_SURE_GAP = 3.5  # letters; fewer are a gap only amid clear speech, or with a clarity that is
_BEYOND_DOUBT = 0.97


def doubtful_stretches(match: Match, script: Script, duration: float) -> Stretches:
    """Whatever differs between the runs of words that were surely heard."""
    words, spikes = match.words, match.words["spikes"]
    judged = np.flatnonzero(np.where(match.is_timed, words["aligned"], ~script.is_mark & ~script.is_aside))
    is_sure = words["confidence"][judged] >= SURE
    gap_starts = match.gaps["spikes"][:, 0]
    sure = judged[is_sure]
    differences = np.cumsum(~is_sure)[is_sure] + np.searchsorted(gap_starts, spikes[sure, 0])
    is_first = np.diff(differences, prepend=-1) > 0
    letters = script.weight * np.bincount(np.cumsum(is_first) - 1, words["letters"][sure])
    runs = sure[bounds(is_first)][letters >= _FOOTHOLD]

    spans = np.column_stack([np.append(0, spikes[runs[:, 1], 1]), np.append(spikes[runs[:, 0], 0], duration)])
    between = Stretches(np.append(0, runs[:, 1] + 1), np.append(runs[:, 0], len(words)), spans)
    in_doubt = np.zeros(len(words), bool)
    in_doubt[judged[~is_sure]] = True
    return between[(between.total(in_doubt) > 0) | (np.diff(np.searchsorted(gap_starts, spans))[:, 0] > 0)]


def has_time(stretches: Stretches, script: Script, emissions: Emissions) -> np.ndarray:
    """Whether each has enough sound for its words."""
    seconds = np.zeros(len(stretches))
    for index, (start, end) in enumerate(stretches.spans):
        near = _loudness(emissions, start + _AROUND[0], end + _AROUND[1])
        level = np.quantile(near, 0.9) if len(near) else 0
        seconds[index] = np.count_nonzero(_loudness(emissions, start, end) > level - 2 * _SPEECH_RANGE)
    return FASTEST * (stretches.total(script.least) - _DROWNED / 2) <= seconds / LOUDNESS_RATE


def is_clear(heard: ConfusionNetwork, spans: np.ndarray) -> np.ndarray:
    """Whether the model hears well both in these spans [N, 2] and around them."""
    inside = heard.clarity(spans)
    return (heard.clarity(spans + _AROUND) >= CLEAR) & (
        (inside >= CLEAR) | (np.diff(spans)[:, 0] < _ONE_WORD) | (inside == 0)
    )


def force_text(match: Match, heard: ConfusionNetwork, script: Script, trust_text: bool) -> Match:
    """Match again, with the text forced through wherever the model hears badly and there is time."""
    doubts = doubtful_stretches(match, script, heard.emissions.duration)
    doubts = doubts[doubts.total(~match.is_timed & (script.least > 0)) > 0]
    doubts = doubts[trust_text | ~is_clear(heard, doubts.spans)]
    doubts = doubts[has_time(doubts, script, heard.emissions)]
    return match_text(heard, script, doubts) if len(doubts) else match


def settle(match: Match, heard: ConfusionNetwork, script: Script, trust_text: bool) -> Match:
    """Give spikes to each word that was spoken and not heard, and keep the gaps that are speech."""
    words, gaps = match.words.copy(), match.gaps
    spikes, is_gap = words["spikes"], np.ones(len(gaps), bool)
    is_silent = script.is_mark | (script.is_aside & ~match.is_timed)
    runs = [*_unheard_runs(match.is_timed, is_silent)]
    spans = np.array(
        [
            (0 if before is None else spikes[before, 1], np.inf if after is None else spikes[after, 0])
            for _, before, after in runs
        ]
    ).reshape(-1, 2)
    spans = spans.clip(0, heard.emissions.duration)
    own_gaps = np.searchsorted(gaps["spikes"].mean(axis=1), spans)
    for (run, before, after), span, is_heard_well, (first, stop) in zip(
        runs, spans, is_clear(heard, spans), own_gaps, strict=True
    ):
        letters, is_forced = script.least[run].sum(), trust_text or words["forced"][run].all()
        is_heard_well |= _is_in_good_company(run, words["confidence"], script)
        others = gaps[first:stop][gaps["clarity"][first:stop] >= CLEAR]
        if _is_change(run, letters, others) or (len(others) and trust_text):
            extent = others["spikes"][0, 0], others["spikes"][-1, 1]
            spikes[run] = share(np.linspace(*extent, 100 * len(run)), script.least[run])
            words["aligned"][run] = script.spelled[run]
            words["heard"][run[script.spelled[run]]] = " ".join(others["text"])
            is_gap[first:stop] = False
            continue
        room = _room(letters, span, before, after, spikes, script.breaks, heard.emissions)
        room = room[is_forced | ~within(room, others["spikes"] + _OWN_SOUND * _AROUND)]
        needed = _QUICKEST * _letters_needed(
            run, script, is_heard_well or others["letters"].sum() >= _SURE_GAP
        )
        if is_forced or (before is None and after is None) or len(room) / LOUDNESS_RATE >= needed:
            joint = span[_leans_forward(before, after, script.breaks) * 1]
            spikes[run] = share(room, script.least[run]) if len(room) >= len(run) else joint
            is_gap[first:stop] = gaps["letters"][first:stop] > 2 * letters + _SURE_GAP

    is_sure = (gaps["clarity"] >= _BEYOND_DOUBT) | is_clear(heard, gaps["spikes"])
    is_sure &= heard.emissions.spiky  # an HMM hears a phone in any click
    is_gap &= (is_sure | (gaps["letters"] >= _SURE_GAP)) & (gaps["clarity"] >= SURE)
    guessed = spikes[~np.isnan(spikes[:, 0]) & (words["confidence"] < SURE)]
    is_gap &= ~within(gaps["spikes"].mean(axis=1), np.maximum.accumulate(guessed))
    return replace(match, words=words, gaps=gaps[is_gap])


def _is_in_good_company(run: np.ndarray, confidences: np.ndarray, script: Script) -> bool:
    """Whether the words around these are all sure, and are no conversation, in which voices overlap."""
    first, stop = run[0], run[-1] + 1
    company = [*confidences[max(first - _COMPANY, 0) : first], *confidences[stop : stop + _COMPANY]]
    is_talk = script.is_filler[max(first - _TALK, 0) : stop + _TALK].any()
    return len(company) >= _COMPANY and min(company) >= SURE and not is_talk


def _is_change(run: np.ndarray, letters: int, others: np.ndarray) -> bool:
    """Whether a word or two were said as something else of about their length."""
    return len(run) <= _MOST_CHANGED and len(others) == 1 and others["letters"][0] <= 2 * letters + _FOOTHOLD


def _letters_needed(run: np.ndarray, script: Script, is_heard_well: bool) -> int:
    """The sound, in letters, without which these words count as unspoken.

    A number or two within a spoken sentence need none: to lose them from a subtitle would be the worse error.
    """
    stands_apart = script.breaks[run[0] - 1] == script.breaks[run[-1]] == Break.SENTENCE
    if not (stands_apart or len(run) > _MOST_CHANGED or script.spelled[run].any()):
        return 0
    letters = script.least[run][~script.is_filler[run]].sum()
    if is_heard_well and letters and not stands_apart:
        return (
            np.clip(letters, _SLURRED, _FOOTHOLD)
            if len(run) <= _MOST_CHANGED
            else max(letters - _SLURRED, _SLURRED)
        )
    if is_heard_well and letters:
        return letters
    return 0 if letters <= _DROWNED else letters - _SLURRED


def runs_of(mask: np.ndarray) -> list[list[int]]:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _unheard_runs(
    is_timed: np.ndarray, is_silent: np.ndarray
) -> Iterator[tuple[np.ndarray, int | None, int | None]]:
    """Each run of words that have no spikes, the silent ones aside, with the words on its two sides."""
    words = np.flatnonzero(~is_silent)
    for start, stop in runs_of(~is_timed[words]):
        yield (
            words[start:stop],
            words[start - 1] if start else None,
            words[stop] if stop < len(words) else None,
        )


def _leans_forward(before: int | None, after: int | None, breaks: np.ndarray) -> bool:
    """Whether the words between these two are said together with the later one."""
    return after is not None and (before is None or bool(breaks[before] > breaks[after - 1]))


def _room(
    letters: int,
    span: np.ndarray,
    before: int | None,
    after: int | None,
    spikes: np.ndarray,
    breaks: np.ndarray,
    emissions: Emissions,
) -> np.ndarray:
    """The instants in a span, in seconds, at which so many letters may have been said, and not heard."""
    start, end, longest = span[0] + _OWN_SOUND, span[1] - _OWN_SOUND, _SLOWEST * (letters + _SLURRED)
    if _leans_forward(before, after, breaks):
        known_speech, start = spikes[after], max(start, end - longest)
    elif before is not None:
        known_speech, end = spikes[before], min(end, start + longest)
    else:
        known_speech = span
    level = _loudness(emissions, known_speech[0] - 0.05, known_speech[1] + 0.05).max(initial=-np.inf)
    return (
        int(start * LOUDNESS_RATE) + np.flatnonzero(_loudness(emissions, start, end) > level - _SPEECH_RANGE)
    ) / LOUDNESS_RATE


def _loudness(emissions: Emissions, start: float, end: float) -> np.ndarray:
    return emissions.loudness[max(int(start * LOUDNESS_RATE), 0) : max(int(end * LOUDNESS_RATE), 0)]


def share(room: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Divide instants among words by their lengths, and return the middle of each part as its spikes."""
    ends = np.cumsum(lengths + 1)
    shares = (ends[:, None] - np.outer(lengths + 1, [0.9, 0.1])) / ends[-1]
    return room[(shares * len(room)).astype(int)]
