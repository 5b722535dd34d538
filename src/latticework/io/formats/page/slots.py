"""A transcript as the page sees it: a row of slots, each of which holds one word and belongs to one cue.

An edit puts other words, or none, into a slot. So the script saves subtitles by putting the slots of an
edited cue together again, and needs none of the rules by which the cues were made.
"""

import math
import re
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from latticework.io.formats import CueLimits
from latticework.io.formats.cues import columns, lay_out, spread_words
from latticework.io.formats.joints import FORBIDDEN, break_costs
from latticework.io.formats.json import described_word
from latticework.text import Break, breaks, word_spans
from latticework.transcript import Cue, Gap, Transcript, Word

# On LibriSpeech's test-other, this marks over half of the wrong words, and over half of the marked are wrong.
_DOUBTFUL = 0.7
_NEAR = 1.2  # seconds within which a gap may carry on the sentence before it
_SHORT_GAP = 12  # columns that join a neighbour's cue, and need none of their own
_WORDLESS_SECONDS = 5.0  # of a gap in which no word was heard, for each "…" that stands for it
_MOST_WORDLESS = 720  # of one gap
_MARKS_AROUND = re.compile(r"\A(\W*)(.*?)(\W*)\Z", re.DOTALL)


@dataclass(slots=True)
class Slot:
    """A word of the text, of a label or tag in it, or of what was heard in a gap.

    Attributes:
        written: the word as the text has it, perhaps across the end of a line.
        after: the white space that follows it there.
        mark: why it is a place to check, if it is one.
        is_listed: whether `Transcript.words` has it.
        opens_line: whether a later line of its cue begins with it.
        break_cost: of beginning a line with it, should an edit leave a line too wide.
    """

    word: Word
    written: str
    after: str
    parting: Break = Break.NONE
    mark: str | None = None
    is_listed: bool = True
    gap: int | None = None
    cue: Cue | None = None
    opens_line: bool = False
    break_cost: float | None = None

    def described(self, cue_numbers: dict[int, int]) -> dict[str, Any]:
        """For the script: the word as in our JSON, and the rest where it is not the usual."""
        fields: dict[str, Any] = {"word": described_word(self.word), "cue": cue_numbers.get(id(self.cue))}
        if self.after != " ":
            fields["after"] = self.after
        if self.written != self.word.word:
            fields["written"] = self.written
        if self.gap is not None:
            fields["gap"] = self.gap
        elif not self.is_listed:
            fields["unlisted"] = True
        if self.word.heard:
            fields["offer"] = _in_place_of(self.word.word, self.word.heard)
        if self.break_cost is not None:
            fields["cost"] = round(self.break_cost)
        if self.opens_line:
            fields["opensLine"] = True
        return fields


def _in_place_of(written: str, heard: str) -> str:
    """What was heard, with the capital and the punctuation of the word that it would replace."""
    opening, core, closing = _MARKS_AROUND.split(written, maxsplit=1)[1:4]
    heard = _MARKS_AROUND.sub(r"\2", _in_case_of(core, heard))
    return opening + (heard[:1].upper() + heard[1:] if core.istitle() else heard) + closing


def _in_case_of(text: str, heard: str) -> str:
    """Some models write only capitals."""
    is_shouted = heard.isupper() and (len(text) == 1 or not text.isupper())
    return re.sub(r"\bi\b", "I", heard.lower()) if is_shouted else heard


def slots_and_cues(transcript: Transcript, limits: CueLimits) -> tuple[list[Slot], list[Cue]]:
    """Cues for the words of gaps are among the cues, with no text until those words are taken."""
    slots, offsets = _text_slots(transcript)
    if source := transcript.subtitles:
        cues, starts = list(source.cues), [start for start, _ in source.spans()]
        for slot, offset in zip(slots, offsets, strict=True):
            slot.cue = cues[bisect_right(starts, offset) - 1]
    else:
        cues = _give_new_cues([slot for slot in slots if slot.is_listed], transcript, limits)
        # A word with no times needs a cue once someone says that it was spoken.
        for slot, following in pairwise(slots):
            if following.cue is None and slot.parting < Break.SENTENCE:
                following.cue = slot.cue
        for following, slot in pairwise(reversed(slots)):
            slot.cue = slot.cue or following.cue
        for slot, following in pairwise(slots):
            following.cue = following.cue or slot.cue
    return _with_gaps(slots, cues, transcript, limits)


def _text_slots(transcript: Transcript) -> tuple[list[Slot], list[int]]:
    """The slots of all that the text holds, and their offsets in it."""
    text, found, at = transcript.text, [], 0
    listed = [*zip(transcript.word_spans(), transcript.words, strict=True), ((len(text), len(text)), None)]
    for (start, end), word in listed:
        if between := text[at:start].strip():
            speaker = word.speaker if word else None
            aside = Word(
                between,
                None,
                None,
                0.0,
                "unspoken",
                speaker=speaker,
                kind="label" if between[-1] in ":：" else "tag",
            )
            found.append(((at := text.index(between, at), at + len(between)), aside, False))
        if word:
            found.append(((start, end), word, True))
        at = end
    spans = [span for span, *_ in found]
    next_starts = [*(start for start, _ in spans[1:]), len(text)]
    is_measured = any(word.status == "aligned" for word in transcript.words)
    slots = [
        Slot(word, text[start:end], text[end:next_start], parting, _mark(word, is_measured), is_listed)
        for ((start, end), word, is_listed), next_start, parting in zip(
            found, next_starts, breaks(text, spans), strict=False
        )
    ]
    return slots, [start for start, _ in spans]


def _mark(word: Word, is_measured: bool) -> str | None:
    """Where all times are estimates, as in converted subtitles, that singles out no word."""
    if word.start is None:
        return None if word.kind else "unspoken"
    if word.status == "estimated":
        return "estimated" if is_measured and any(map(str.isalnum, word.word)) else None
    return "doubtful" if word.confidence < _DOUBTFUL else None


def _give_new_cues(slots: list[Slot], transcript: Transcript, limits: CueLimits) -> list[Cue]:
    layouts = lay_out(transcript, limits)
    for cue, lines in layouts:
        for number, line in enumerate(lines):
            slots[line[0]].opens_line = number > 0
            for index in line:
                slots[index].cue = cue
        if limits.max_lines != 1:
            own = [slots[index] for line in lines for index in line]
            texts = [slot.word.word + " " * bool(slot.after) for slot in own]
            costs = break_costs(texts, [slot.parting for slot in own], [0.0] * len(own))
            for slot, cost in zip(own[1:], costs, strict=True):
                slot.break_cost = cost if cost < FORBIDDEN else None
    return [cue for cue, _ in layouts]


def _with_gaps(
    slots: list[Slot], cues: list[Cue], transcript: Transcript, limits: CueLimits
) -> tuple[list[Slot], list[Cue]]:
    """A gap stands next to the spoken word that is nearer to it in time."""
    gaps = deque(sorted(enumerate(transcript.gaps), key=lambda item: item[1].start))
    merged: list[Slot] = []
    added: dict[int, list[Cue]] = {}  # by the id of the cue that they follow
    before, position = None, 0  # the last spoken slot, and where a slot goes that follows it
    for slot in [*slots, None]:
        onset = math.inf if slot is None else slot.word.start
        while gaps and onset is not None and gaps[0][1].start <= onset:
            number, gap = gaps.popleft()
            pause = gap.start - (before.word.end or 0) if before else math.inf
            follows = pause < min(onset - gap.end, _NEAR) and position > 0
            position = position if follows else len(merged)
            previous = merged[position - 1] if position else None
            neighbour = previous if follows else slot
            gap = replace(gap, text=_in_case_of(transcript.text, gap.text))
            heard = _gap_slots(gap, number, neighbour.word.speaker if neighbour else None)
            is_inside = previous is not None and slot is not None and previous.cue is slot.cue
            if (
                neighbour
                and neighbour.cue
                and (is_inside or (columns(gap.text) <= _SHORT_GAP and min(pause, onset - gap.end) < _NEAR))
            ):
                for each in heard:
                    each.cue = neighbour.cue
            elif gap.text.strip():
                alone = Transcript(
                    "", min(onset, transcript.duration), gap.text, tuple(each.word for each in heard)
                )
                own = _give_new_cues(heard, alone, limits)
                empty = {id(cue): replace(cue, text="") for cue in own}
                for each in heard:
                    each.cue = empty[id(each.cue)]
                earlier = (merged[index] for index in reversed(range(position)))
                last = next((each.cue for each in earlier if each.gap is None), None)
                added.setdefault(id(last), []).extend(empty.values())
            if follows and previous:
                heard[-1].after, previous.after = previous.after, ""
            merged[position:position] = heard
            before, position = heard[-1], position + len(heard)
        if slot is not None:
            merged.append(slot)
            if onset is not None:
                before, position = slot, len(merged)
    return merged, [each for cue in [None, *cues] for each in [cue, *added.get(id(cue), ())] if each]


def _gap_slots(gap: Gap, number: int, speaker: str | None) -> list[Slot]:
    """A slot for each heard word, so that the player can be followed through a long gap."""
    spans = word_spans(gap.text)
    wordless = min(max(round((gap.end - gap.start) / _WORDLESS_SECONDS), 1), _MOST_WORDLESS)
    written = [gap.text[start:end] for start, end in spans] or [""] * wordless
    words = spread_words(written, gap.start, gap.end)
    if len(gap.times) == len(words):
        words = [Word(word, start, end, 0.0) for word, (start, end) in zip(written, gap.times, strict=True)]
    spaces = [" " * (end < start) for (_, end), (start, _) in pairwise(spans)]
    partings = breaks(gap.text, spans)
    return [
        Slot(
            replace(word, speaker=speaker, checked=gap.checked),
            word.word,
            spaces[index] if index < len(spaces) else "",
            partings[index] if index < len(spaces) else Break.NONE,
            "gap",
            is_listed=False,
            gap=number,
        )
        for index, word in enumerate(words)
    ]
