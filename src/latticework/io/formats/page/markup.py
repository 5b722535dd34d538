"""A transcript's text as HTML: paragraphs, with an element for each word and each gap."""

import html
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from latticework.io.formats.cues import columns
from latticework.text import Break, breaks, is_han
from latticework.transcript import Gap, Transcript, Word

_DOUBTFUL = 0.7
_WRAPPED_COLUMNS = 55  # a line this long that stops inside a sentence was wrapped by a program
_PARAGRAPH_WORDS = range(40, 100)  # for a text that has no paragraphs of its own
_LONGEST_PARAGRAPH = 1000  # words; browsers lay out only the paragraphs in view, and each as a whole


class _Item(NamedTuple):
    """A word, with what follows it in the text: "", " ", "\\n" for a new line or "\\n\\n" for a paragraph."""

    word: Word
    space: str
    parting: Break


def paragraphs(transcript: Transcript) -> Iterator[str]:
    """A `<p>` for each paragraph. A gap stands before the first word that is spoken after it."""
    longest = _LONGEST_PARAGRAPH if "\n" in transcript.text.strip() else _PARAGRAPH_WORDS.stop
    gaps = deque(transcript.gaps)
    for items in (part for whole in _written(_items(transcript)) for part in _shortened(whole, longest)):
        parts = []
        for word, space, _ in items:
            while gaps and word.start is not None and gaps[0].start <= word.start:
                parts += [_gap(gaps.popleft()), " " * (not is_han(word.word))]
            parts += [_word(word), space.replace("\n", "<br>\n")]
        yield f"<p>{''.join(parts[:-1])}</p>\n"
    for gap in gaps:
        yield f"<p>{_gap(gap)}</p>\n"


def _word(word: Word) -> str:
    text = html.escape(word.word)
    if word.start is None or word.end is None:
        return f'<del class="unspoken" title="Not spoken">{text}</del>'
    times = _times(word.start, word.end)
    if word.status == "estimated":
        if any(map(str.isalnum, word.word)):  # a lone mark has no sound to check
            return f'<mark class="estimated" title="Estimated times" {times}>{text}</mark>'
    elif word.confidence < _DOUBTFUL:
        return f'<mark class="doubtful" title="Doubtful ({word.confidence:.0%} sure)" {times}>{text}</mark>'
    return f"<span {times}>{text}</span>"


def _gap(gap: Gap) -> str:
    times = _times(gap.start, gap.end)
    return f'<ins class="gap" title="Said, but not in the text" {times}>{html.escape(gap.text or "…")}</ins>'


def _times(start: float, end: float) -> str:
    return f'data-start="{start:.3f}" data-end="{end:.3f}"'


def _items(transcript: Transcript) -> Iterator[_Item]:
    """Where a text has no empty line, each of its lines is a paragraph."""
    text, spans = transcript.text, transcript.word_spans()
    spaces = [text[end:start] for (_, end), (start, _) in pairwise(spans)] + [""] * bool(spans)
    line_end = "\n" if any(space.count("\n") > 1 for space in spaces) else "\n\n"
    for word, (_, end), space, parting in zip(
        transcript.words, spans, spaces, breaks(text, spans), strict=True
    ):
        if "\n" not in space:
            space = " " * bool(space)
        elif space.count("\n") > 1:
            space = "\n\n"
        elif (
            parting < Break.SENTENCE and columns(text[text.rfind("\n", 0, end) + 1 : end]) >= _WRAPPED_COLUMNS
        ):
            space = " " * (not is_han(word.word))
        else:
            space = line_end
        yield _Item(word, space, parting)


def _written(items: Iterator[_Item]) -> Iterator[list[_Item]]:
    """The text's own paragraphs."""
    paragraph = []
    for item in items:
        paragraph.append(item)
        if item.space == "\n\n":
            yield paragraph
            paragraph = []
    if paragraph:
        yield paragraph


def _shortened(items: list[_Item], longest: int) -> Iterator[list[_Item]]:
    """Split a paragraph of more than `longest` words, where sentences end and pauses are long."""

    def appeal(cut: int) -> tuple[Break, float]:
        end, start = items[cut - 1].word.end, items[cut].word.start
        return items[cut - 1].parting, 0.0 if end is None or start is None else start - end

    first = 0
    while len(items) > longest and len(items) - first > _PARAGRAPH_WORDS.stop:
        cut = max((first + count for count in _PARAGRAPH_WORDS), key=appeal)
        yield items[first:cut]
        first = cut
    yield items[first:]
