"""From an alignment to clips: whole sentences where the lengths allow, and cuts only in pauses."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from latticework.pipeline.alignment.matching import SURE
from latticework.pipeline.alignment.pages import without_footnote_mark
from latticework.text import Break, breaks, is_unspaced
from latticework.text.printed import HYPHENS, words_alone
from latticework.transcript import Transcript, Word

# In seconds. A word's edge is less certain than a short pause is long, and the closure of a stop is one.
_SHORTEST_PAUSE = {Break.SENTENCE: 0.1, Break.CLAUSE: 0.15, Break.NONE: 0.2}
_LONGEST_PAUSE = 2.0  # inside a clip
_MARGIN = 0.25
# The price of each edge of a clip, in seconds of speech that are lost. A sentence's is a gain, so that
# sentences stay apart unless they are too short.
_EDGE_COST = {Break.SENTENCE: -0.001, Break.CLAUSE: 0.1, Break.NONE: 0.25}


class Clip(NamedTuple):
    """A stretch of a recording in seconds. With a `fault`, it is left out."""

    start: float
    end: float
    text: str
    speaker: str | None
    fault: str = ""


@dataclass(frozen=True)
class _Piece:
    """A word, a gap, or a run of them that cannot be cut. An unspoken one begins at inf and ends at -inf."""

    start: float
    end: float
    text: str  # with the space that follows it
    speaker: str | None
    parting: Break
    faults: tuple[str, ...]


def plan_clips(transcript: Transcript, shortest: float, longest: float) -> list[Clip]:
    """The clips to keep and those to leave out, in order. Together they hold all of the text."""
    runs = _runs(_pieces(transcript), transcript.duration)
    # A fault may have drawn the words around it out of place, and half a sentence is a poor example.
    for first, last in pairwise(
        [0, *(at for at, run in enumerate(runs, 1) if run.parting == Break.SENTENCE)]
    ):
        sentence = runs[first:last]
        if sentence[-1].end - sentence[0].start <= longest and any(run.faults for run in sentence):
            runs[first:last] = [replace(run, faults=(*run.faults, "")) for run in sentence]
    clips, done = [], 0
    for first, last in [*_best_clips(runs, shortest, longest), (len(runs), len(runs))]:
        sentences = accumulate((run.parting == Break.SENTENCE for run in runs[done:first]), initial=0)
        for _, lost in groupby(zip(runs[done:first], sentences, strict=False), lambda pair: pair[1]):
            clips.append(_left_out([run for run, _ in lost], shortest, longest))
        if first < last:
            clips.append(_clip(runs[first:last]))
        done = last
    return clips


def _pieces(transcript: Transcript) -> list[_Piece]:
    text, spans, gaps = transcript.text, transcript.word_spans(), list(reversed(transcript.gaps))
    partings = breaks(text, spans)
    has_stops = Break.SENTENCE in partings[:-1]
    if not has_stops:  # a line is then the nearest thing to a sentence
        ends_line = ["\n" in text[end:start] for (_, end), (start, _) in pairwise(spans)]
        partings = [
            Break.SENTENCE if ends else each for ends, each in zip([*ends_line, True], partings, strict=True)
        ]
    pieces: list[_Piece] = []

    def add_gaps(until: float) -> None:
        while gaps and gaps[-1].start < until:
            gap, parting = gaps.pop(), pieces[-1].parting if pieces else Break.SENTENCE
            speaker, fault = pieces[-1].speaker if pieces else None, f'"{gap.text}" is not in the text'
            pieces.append(_Piece(gap.start, gap.end, "", speaker, parting, (fault,)))

    follows_tag = False
    for word, (_, end), parting in zip(transcript.words, spans, partings, strict=True):
        if word.kind and word.start is None:  # a label or a tag
            if pieces:
                pieces[-1] = replace(pieces[-1], parting=max(pieces[-1].parting, parting))
            follows_tag = has_stops and word.kind == "tag"
            continue
        if follows_tag and pieces and pieces[-1].text and word.word[0].islower():
            pieces[-1] = _going_on(pieces[-1], word.word)
        follows_tag = False
        after = text[end : end + 2]
        space = " " * (after[:1] == " " or (after[:1].isspace() and not is_unspaced(word.word)))
        start, stop = (
            (math.inf, -math.inf) if word.start is None or word.end is None else (word.start, word.end)
        )
        add_gaps(start if word.start is not None else 0)
        said = without_footnote_mark(word.word) + space
        pieces.append(_Piece(start, stop, said, word.speaker, parting, _faults(word)))
    add_gaps(math.inf)
    return pieces


def _going_on(piece: _Piece, following: str) -> _Piece:
    """A word as if the next stood right after it, and not beyond a page's number. It may be half of one."""
    word = piece.text.rstrip()
    joined = words_alone(f"{word}\n{following}")
    if word[-1] in HYPHENS and "\n" not in joined:
        return replace(piece, text=joined.removesuffix(following), parting=Break.NONE)
    line = f"{word} {following}"
    return replace(piece, parting=breaks(line, [(0, len(word)), (len(word) + 1, len(line))])[0])


def _faults(word: Word) -> tuple[str, ...]:
    if word.status == "aligned" and word.confidence < SURE:
        return (f'"{word.word}" is in doubt' + f' (heard "{word.heard}")' * bool(word.heard),)
    if word.status == "aligned" or not any(map(str.isalnum, word.word)):
        return ()
    return (f'"{word.word}" is {"unspoken" if word.status == "unspoken" else "not confirmed by the sound"}',)


def _runs(pieces: list[_Piece], duration: float) -> list[_Piece]:
    """The pieces from one pause to the next, with their share of each pause."""
    ends = [*accumulate((each.end for each in pieces), max, initial=-math.inf)]
    starts = [*accumulate((each.start for each in reversed(pieces)), min, initial=math.inf)][::-1]
    bounds = [0]
    for at, (before, after) in enumerate(pairwise(pieces), 1):
        # An unspoken word belongs to its sentence, wherever that pauses.
        is_placed = before.parting == Break.SENTENCE or max(before.start, after.start) < math.inf
        if is_placed and starts[at] - ends[at] >= _SHORTEST_PAUSE[before.parting]:
            bounds.append(at)
    runs = []
    for first, last in pairwise([*bounds, len(pieces)] if pieces else []):
        run = pieces[first:last]
        start = max(starts[first] - min(_MARGIN, (starts[first] - ends[first]) / 2), 0)
        end = min(ends[last] + min(_MARGIN, (starts[last] - ends[last]) / 2), duration)
        if all(each.start == math.inf for each in run):
            start = end = max(ends[first], 0)
        speakers = {each.speaker for each in run if each.text}
        faults = (
            *(fault for each in run for fault in each.faults),
            *["two voices with no pause"] * (len(speakers) > 1),
        )
        parting = Break.SENTENCE if last == len(pieces) else run[-1].parting
        runs.append(_Piece(start, end, "".join(each.text for each in run), run[-1].speaker, parting, faults))
    return runs


def _best_clips(runs: list[_Piece], shortest: float, longest: float) -> list[tuple[int, int]]:
    """The ranges of runs that lose the least speech for the least cost in cuts, by dynamic programming."""
    edges = [_EDGE_COST[each] for each in (Break.SENTENCE, *(run.parting for run in runs))]
    # For the runs so far: the cost, and the first run of the last clip.
    best: list[tuple[float, int | None]] = [(0.0, None)]
    for last, run in enumerate(runs, 1):
        choice: tuple[float, int | None] = best[-1][0] + run.end - run.start, None
        for first in range(last - 1, -1, -1):
            length, opening = run.end - runs[first].start, runs[first]
            is_parted = (
                first + 1 < last and runs[first + 1].start - opening.end > _LONGEST_PAUSE - 2 * _MARGIN
            )
            if opening.faults or is_parted or length > longest or opening.speaker != run.speaker:
                break
            if length >= shortest and (cost := best[first][0] + edges[first] + edges[last]) < choice[0]:
                choice = cost, first
        best.append(choice)
    found, last = [], len(runs)
    while last:
        if (start := best[last][1]) is not None:
            found.append((start, last))
        last = last - 1 if start is None else start
    return found[::-1]


def _clip(runs: list[_Piece]) -> Clip:
    text = "".join(run.text for run in runs).strip()
    return Clip(runs[0].start, max(run.end for run in runs), text, runs[0].speaker)


def _left_out(runs: list[_Piece], shortest: float, longest: float) -> Clip:
    clip, faults = _clip(runs), [fault for run in runs for fault in run.faults if fault]
    if not faults:
        is_long = clip.end - clip.start > longest
        faults = [
            f"no pause to cut at within {longest:g} s"
            if is_long
            else f"fits in no clip of {shortest:g} to {longest:g} s"
        ]
    more = f"; and {len(faults) - 3} more" * (len(faults) > 3)
    return clip._replace(fault="; ".join(faults[:3]) + more)
