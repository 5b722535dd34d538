"""Grouping timed words into subtitle cues, by the rules that broadcasters publish.

The figures are from Netflix's Timed Text Style Guide and the BBC's Subtitle Guidelines. Words are sorted into
speakers' turns, turns are cut into sentences, and a sentence is cut into cues and lines where `joints` finds
it cheapest, as Knuth and Plass (1981) break a paragraph.
"""

import heapq
import math
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from latticework.io.formats import MAX_CUE_SECONDS, MAX_LINE_WIDTH, MAX_LINES, CueLimits, joints
from latticework.text import Break, breaks, is_abbreviation, is_unspaced, word_spans
from latticework.transcript import Cue, Subtitles, Transcript, Word

MIN_CUE_SECONDS = 5 / 6
READING_SPEED = 17
"""Columns a second: about the BBC's 180 words a minute, or Netflix's 9 Chinese characters a second."""
CUE_GAP = 2 / 24
"""Two frames between cues, so that the eye sees the change."""
CHAINING_SECONDS = 0.5
"""A shorter gap than this would flicker, and is closed up to `CUE_GAP`."""

_LONGEST_PAUSE = 1.2
_SENTENCE_PAUSE = 0.45  # the only sign of a sentence's end, in a text with no punctuation
_BREATH = 0.25  # a longer pause follows no abbreviation
_TALKING_ON = 0.3  # a shorter pause leaves no room for another speaker
_LONGEST_WAIT = 2.0  # seconds for which speech waits for the screen, while another speaker talks on
_SLIGHT_OVERLAP = 0.1
_SHORTEST_CUE = 0.04  # a frame

# Costs, on the scale of `joints`.
_CUE_COST = 6.0
_SCRAP_COST = 6.0  # a piece of a sentence that fills less than a third of a line
_FLASH_COST = 40.0  # a cue with no room for `MIN_CUE_SECONDS`
_LINE_WEIGHT = 0.7  # a line's break disturbs less than a cue's
_LOPSIDED_COST = 8.0  # a line that is over three times as long as the other
_BALANCE_COST = 80.0  # times the square of the share of a cue by which a line is too long or too short


@dataclass(slots=True)
class _Shown:
    """A spoken word, with the space and the break that follow it in the text."""

    index: int
    text: str
    start: float
    end: float
    speaker: str | None
    parting: Break
    ends_passage: bool  # a paragraph or a label follows


class Layout(NamedTuple):
    """A new cue, and for each of its lines the indices of the transcript's words."""

    cue: Cue
    lines: list[list[int]]


def columns(text: str) -> int:
    """The width of a text. A Chinese character takes two columns, and a combining accent none."""
    if text.isascii():
        return len(text)
    return sum((not unicodedata.combining(c)) + (unicodedata.east_asian_width(c) in "WF") for c in text)


def spread_words(written: Sequence[str], start: float, end: float) -> list[Word]:
    """Words that share a stretch of time by their lengths."""
    edges = list(accumulate((len(word) + 1 for word in written), initial=0))
    times = [round(start + (end - start) * edge / max(edges[-1], 1), 3) for edge in edges]
    return [Word(word, *span, 0.0, "estimated") for word, span in zip(written, pairwise(times), strict=True)]


def new_cues(transcript: Transcript, limits: CueLimits) -> list[Cue]:
    """Cues of the spoken words."""
    return [layout.cue for layout in lay_out(transcript, limits)]


def lay_out(transcript: Transcript, limits: CueLimits) -> list[Layout]:
    """`new_cues`, with the words that each holds."""
    if not (words := _shown_words(transcript)):
        return []
    is_bare = all(word.text.rstrip(" '")[-1:].isalnum() for word in words)
    words = _in_turns(words)
    finish = max(round(transcript.duration, 3), max(word.end for word in words))
    onsets = [*(word.start for word in words), finish]
    cues = [
        lines
        for first, last in pairwise(_sentence_bounds(words, onsets, is_bare))
        for lines in _Sentence(words[first:last], onsets[last], limits).cues()
    ]
    return list(_timed(cues, finish, limits.max_cue_seconds or MAX_CUE_SECONDS))


def _shown_words(transcript: Transcript) -> list[_Shown]:
    """Times are rounded as in the JSON, so that converting that gives the same cues."""
    text, spans = transcript.text, transcript.word_spans()
    shown: list[_Shown] = []
    at = 0
    for index, (word, (start, end), parting) in enumerate(
        zip(transcript.words, spans, breaks(text, spans), strict=True)
    ):
        if word.start is None or word.end is None:
            if shown:
                shown[-1].parting = max(shown[-1].parting, parting)
                shown[-1].ends_passage |= word.kind == "label"
            continue
        written = word.word if word.word.isalpha() else " ".join(word.word.split())
        if shown:
            before, between = shown[-1], text[at:start]
            if between == " " or (between and not (is_unspaced(before.text) and is_unspaced(written))):
                before.text += " "
            before.ends_passage |= between.count("\n") > 1
            if (
                not before.parting
                and word.start - before.end > _BREATH
                and _is_full_stop(before.text, written)
            ):
                before.parting = Break.SENTENCE
        times = round(float(word.start), 3), round(float(word.end), 3)
        shown.append(_Shown(index, written, *times, word.speaker, parting, False))
        at = end
    return shown


def _is_full_stop(word: str, following: str) -> bool:
    """Models write a small letter after a full stop, where a text would do so after an abbreviation."""
    word = word.rstrip()
    return word.endswith(".") and word[-2:-1].isalpha() and following.islower() and not is_abbreviation(word)


def _in_turns(words: list[_Shown]) -> list[_Shown]:
    """The order in which words are shown. Where two talk at once, one keeps the screen for a moment."""
    if all(before.speaker == word.speaker or before.end <= word.start for before, word in pairwise(words)):
        return words
    queues: dict[str | None, deque[_Shown]] = defaultdict(deque)
    for word in words:
        queues[word.speaker].append(word)
    order: list[_Shown] = []
    # A heap. Of those who begin together, the one who has waited longest is first.
    waiting = sorted(
        (queue[0].start, rank - len(queues), queue) for rank, queue in enumerate(queues.values())
    )
    while waiting:
        *_, queue = heapq.heappop(waiting)
        other = waiting[0][0] if waiting else math.inf
        turn = [queue.popleft()]
        deadline = max(other, order[-1].end if order else 0) + _LONGEST_WAIT
        while queue and queue[0].start < deadline:
            talks_on = not turn[-1].parting and queue[0].start - turn[-1].end < _TALKING_ON
            if queue[0].start >= other and not talks_on:
                break
            turn.append(queue.popleft())
        if queue and queue[0].start >= deadline > queue[0].start - _TALKING_ON:  # cut off at the best joint
            waited = max(bisect_left([word.start for word in turn], deadline - _LONGEST_WAIT / 2), 1)
            costs = _costs([*turn, queue[0]])
            kept = min(range(len(turn), waited - 1, -1), key=lambda count: costs[count - 1])
            queue.extendleft(reversed(turn[kept:]))
            del turn[kept:]
        order += turn
        if queue:
            heapq.heappush(waiting, (queue[0].start, len(order), queue))
    return order


def _costs(words: Sequence[_Shown]) -> list[float]:
    pauses = [max(word.start - before.end, 0) for before, word in pairwise(words)]
    return joints.break_costs([word.text for word in words], [word.parting for word in words], pauses)


def _sentence_bounds(words: list[_Shown], onsets: list[float], is_bare: bool) -> list[int]:
    """Where cues must begin: at new speakers, long pauses and sentences.

    A sentence that would only flash is left joined to its neighbours, with which it may then share a cue.
    """
    is_firm = {0: True}
    for index, (before, word) in enumerate(pairwise(words), 1):
        pause = word.start - before.end
        if before.speaker != word.speaker:
            is_firm[index] = True
        elif pause <= 0 and _is_ornament(word):
            before.parting = Break.NONE
        elif before.ends_passage:
            is_firm[index] = True
        elif before.parting == Break.SENTENCE or (
            pause > (_SENTENCE_PAUSE if is_bare else _LONGEST_PAUSE)
            and not joints.is_bound(before.text, word.text, before.parting)
        ):
            is_firm[index] = pause > _LONGEST_PAUSE
            before.parting = Break.SENTENCE
    bounds = list(is_firm | {len(words): True})
    flashes = [onsets[last] - onsets[first] < MIN_CUE_SECONDS for first, last in pairwise(bounds)]
    return [
        bound
        for place, bound in enumerate(bounds)
        if is_firm.get(bound, True) or not (flashes[place - 1] or flashes[place])
    ]


def _is_ornament(word: _Shown) -> bool:
    """Such as "* * *", which is no sentence."""
    return word.text[:1] in "*⁂•·~#=_" and not any(map(str.isalnum, word.text))


class _Sentence:
    """Words that may share cues. A cut is the index of the word that comes after it."""

    def __init__(self, words: list[_Shown], next_onset: float, limits: CueLimits) -> None:
        self._words, self._onsets = words, [*(word.start for word in words), max(next_onset, words[-1].end)]
        self._width = limits.max_line_width or MAX_LINE_WIDTH
        self._lines = int(limits.max_lines or MAX_LINES)
        self._seconds = limits.max_cue_seconds or MAX_CUE_SECONDS
        # The columns at which each word begins and ends, if all stood on one line.
        self._lefts = list(accumulate((columns(word.text) for word in words), initial=0))
        self._rights = [
            left - word.text.endswith(" ") for word, left in zip(words, self._lefts[1:], strict=True)
        ]

    def cues(self) -> list[list[list[_Shown]]]:
        """The words of each line of each cue."""
        words, onsets, lefts = self._words, self._onsets, self._lefts
        is_short = self._rights[-1] <= self._width and words[-1].end - onsets[0] <= self._seconds
        if is_short and all(word.parting != Break.SENTENCE for word in words[:-1]):
            return [[words]]
        self._costs = [0.0, *_costs(words), 0.0]
        # Where the fullest line begins that ends at each cut. A word that is wider has a line to itself.
        starts = (
            bisect_left(lefts, right - self._width, 0, index) for index, right in enumerate(self._rights)
        )
        self._line_starts = [0, *starts]
        # The cheapest cues that end at each cut: their cost with the cut's own, and the last one's cuts.
        totals, layouts = [0.0], [[0]]
        for last in range(1, len(words) + 1):
            earliest = last
            for _ in range(min(self._lines, last)):
                earliest = self._line_starts[earliest]
            while earliest < last - 1 and words[last - 1].end - onsets[earliest] > self._seconds:
                earliest += 1
            ends_sentence = words[last - 1].parting == Break.SENTENCE or last == len(words)
            best, layout = math.inf, [last]
            # Whatever has several lines breaks within the reach of its last one.
            least_wrapping = _LINE_WEIGHT * min(self._costs[self._line_starts[last] : last])
            for first in sorted(range(earliest, last), key=totals.__getitem__):
                if (cost := totals[first]) >= best:
                    break
                cost += _FLASH_COST * (onsets[last] - onsets[first] < MIN_CUE_SECONDS)
                if 3 * (lefts[last] - lefts[first]) < self._width:
                    cost += _SCRAP_COST * (
                        not ends_sentence or (first > 0 and self._costs[first] > joints.SENTENCE)
                    )
                if cost < best and first >= self._line_starts[last]:
                    best, layout = cost, [first, last]
                elif cost + least_wrapping < best:
                    wrapping, cuts = self._wrap(first, last)
                    if cost + wrapping < best:
                        best, layout = cost + wrapping, cuts
            # Two sentences share a cue only to avoid something worse.
            totals.append(best + self._costs[last] + (-_CUE_COST if ends_sentence else _CUE_COST))
            layouts.append(layout)
        cues, last = [], len(words)
        while last:
            cues.append([words[first:end] for first, end in pairwise(layouts[last])])
            last = layouts[last][0]
        return cues[::-1]

    def _wrap(self, first: int, last: int) -> tuple[float, list[int]]:
        """The cost and the cuts of the fewest lines that hold these words."""
        lefts, costs = self._lefts, self._costs
        earliest = [last]
        while (start := self._line_starts[earliest[-1]]) > first:
            earliest.append(start)
        total, cuts = 0.0, [first]
        for lines in range(len(earliest), 1, -1):
            width = lefts[last] - lefts[first]
            ideal, weight = lefts[first] + width / lines, _BALANCE_COST / max(width, 1) ** 2
            lopsided = (width / 4 - 1) ** 2
            latest = min(
                max(bisect_right(self._rights, lefts[first] + self._width), first + 1), last - lines + 1
            )
            best = math.inf
            for cut in range(max(earliest[lines - 1], first + 1), latest + 1):
                excess = (lefts[cut] - ideal) ** 2
                cost = _LINE_WEIGHT * costs[cut] + weight * excess + _LOPSIDED_COST * (excess > lopsided)
                if cost < best:
                    best, first = cost, cut
            total += best
            cuts.append(first)
        return total, [*cuts, last]


def _timed(cues: list[list[list[_Shown]]], finish: float, longest: float) -> Iterator[Layout]:
    """A cue begins with its speech, or once the screen is free. It stays on into the silence after it."""
    start = cues[0][0][0].start
    onsets = [*(lines[0][0].start for lines in cues[1:]), math.inf]
    for number, (lines, onset) in enumerate(zip(cues, onsets, strict=True), 1):
        first, last = lines[0][0], lines[-1][-1]
        text = "\n".join("".join(word.text for word in line).rstrip() for line in lines)
        needed = _hundredths(max(MIN_CUE_SECONDS, columns(text) / READING_SPEED))
        end = max(last.end, start + needed)
        if max(start - first.start, last.end - onset) > _SLIGHT_OVERLAP:
            # Two talk at once, and take turns on the screen. Far behind the speech, each turn is brief.
            spoken = last.end - first.start if start - first.start < _LONGEST_WAIT else 0
            held = max(min(needed, spoken), _hundredths(MIN_CUE_SECONDS))
            held = min(held, longest, (finish - start) / (len(cues) - number + 1))  # all show before the end
        else:
            held = 0
        limit = max(onset, start + max(held, _SHORTEST_CUE))
        if limit - end < CHAINING_SECONDS:
            end = max(end, limit - CUE_GAP)
        end = min(end, limit, start + longest, finish if start < finish else math.inf)
        cue = Cue(start, round(end, 3), text, ((0, first.speaker),) if first.speaker else ())
        yield Layout(cue, [[word.index for word in line] for line in lines])
        start = round(limit, 3)


def _hundredths(seconds: float) -> float:
    """Rounded up, since ASS and LRC are no finer."""
    return math.ceil(100 * seconds) / 100


def own_cues(transcript: Transcript, source: Subtitles, limits: CueLimits) -> list[Cue]:
    """The user's cues, with the speakers of their words. Only one that breaks a given limit is cut anew."""
    offsets = [start for start, _ in transcript.word_spans()]
    cues = []
    for cue, (start, end) in zip(source.cues, source.spans(), strict=True):
        first, last = bisect_left(offsets, start), bisect_left(offsets, end)
        if not cue.voices and first < last and (speaker := transcript.words[first].speaker):
            changes = [
                (offsets[index] - start + cue.repeated, word.speaker or speaker)
                for index, (before, word) in enumerate(pairwise(transcript.words[first:last]), first + 1)
                if word.speaker != before.speaker
            ]
            cue = replace(cue, voices=((0, speaker), *changes))
        times = {
            offset - start + cue.repeated: word.start
            for offset, word in zip(offsets[first:last], transcript.words[first:last], strict=True)
            if word.start is not None and cue.start <= word.start < cue.end
        }
        cues += [cue] if _fits(cue, limits) else _recut(cue, times, limits)
    return cues


def _fits(cue: Cue, limits: CueLimits) -> bool:
    lines = cue.text.split("\n")
    return not cue.text or (
        max(map(columns, lines)) <= (limits.max_line_width or math.inf)
        and len(lines) <= (limits.max_lines or math.inf)
        and cue.end - cue.start <= (limits.max_cue_seconds or math.inf)
    )


def _recut(cue: Cue, times: dict[int, float], limits: CueLimits) -> list[Cue]:
    """Cues that fill the time of one. `times` are those at which the words at some offsets are said."""
    spans = word_spans(cue.text)
    words = spread_words([cue.text[start:end] for start, end in spans], cue.start, max(cue.end, cue.start))
    if all(start in times for start, _ in spans):
        onsets = [cue.start, *(times[start] for start, _ in spans[1:]), cue.end]
        words = [
            replace(word, start=start, end=end)
            for word, (start, end) in zip(words, pairwise(onsets), strict=True)
        ]
    offsets, names = [offset for offset, _ in cue.voices], [None, *(name for _, name in cue.voices)]
    words = [
        replace(word, speaker=names[bisect_right(offsets, start)])
        for word, (start, _) in zip(words, spans, strict=True)
    ]
    first, *rest = new_cues(Transcript("", cue.end, cue.text, tuple(words)), limits)
    return [replace(first, place=cue.place), *rest]
