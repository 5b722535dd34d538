"""The slots as HTML: paragraphs, with an element for each slot.

Python writes this, so that the text can be read and searched with no script. The browser lays out only the
paragraphs in view (`content-visibility` in page.css), which keeps a page of hours quick.
"""

import html
from collections.abc import Iterator
from itertools import pairwise

from latticework.io.formats.cues import columns
from latticework.io.formats.page.slots import Slot
from latticework.io.formats.turns import shown_name
from latticework.text import Break, is_unspaced

_WRAPPED_COLUMNS = 55  # a line this long that stops inside a sentence was wrapped by a program
_PARAGRAPH_WORDS = range(40, 100)  # for a text that has no paragraphs of its own
_LONGEST_PARAGRAPH = 1000  # words; browsers lay out only the paragraphs in view, and each as a whole
_APART = 1.2  # seconds of silence that set a gap apart from the text
_COLOURS = 5  # for speakers, in page.css
_PARAGRAPH = "\n\n"

_MARKS = {
    "unspoken": ("del", "Not spoken"),
    "estimated": ("mark", "Estimated times"),
    "doubtful": ("mark", "Doubtful ({:.0%} sure)"),
    "gap": ("ins", "Said, but not in the text"),
}

_Spaced = tuple[Slot, str]
"""A slot, with what the page shows after it: "", " ", "\\n" for a new line, or `_PARAGRAPH`."""


def paragraphs(slots: list[Slot]) -> Iterator[str]:
    """A `<p>` for each paragraph, under the name of a new speaker unless the text's own label gives that."""
    has_lines = any("\n" in slot.after for slot in slots[:-1])
    colours: dict[str | None, int] = {}
    speaker = None
    for whole in _written(slots):
        is_long = not has_lines or sum(slot.gap is not None for slot, _ in whole) > _PARAGRAPH_WORDS.stop
        for part in _shortened(whole, _PARAGRAPH_WORDS.stop if is_long else _LONGEST_PARAGRAPH):
            first, voice = part[0][0].word, ""
            if first.speaker:
                voice = f' class="voice-{colours.setdefault(first.speaker, len(colours) % _COLOURS)}"'
                if first.speaker != speaker and first.kind != "label":
                    yield f"<h2{voice}>{html.escape(shown_name(first.speaker))}</h2>\n"
            speaker = first.speaker
            pieces = [
                piece for slot, space in part for piece in (_element(slot), space.replace("\n", "<br>\n"))
            ]
            yield f"<p{voice}>{''.join(pieces[:-1])}</p>\n"


def _element(slot: Slot) -> str:
    word = slot.word
    text = html.escape(word.word or "…")
    attributes = "" if word.start is None else f' data-start="{word.start:.3f}" data-end="{word.end:.3f}"'
    if not slot.mark:
        kind = f' class="{html.escape(word.kind)}"' if word.kind else ""
        return f"<span{kind}{attributes}>{text}</span>"
    tag, title = _MARKS[slot.mark]
    title = title.format(word.confidence)
    if word.heard:
        title += f". Heard: “{html.escape(word.heard)}”"
        attributes += f' data-heard="{html.escape(word.heard)}"'
    return f'<{tag} class="{slot.mark}{" checked" * word.checked}" title="{title}"{attributes}>{text}</{tag}>'


def _written(slots: list[Slot]) -> Iterator[list[_Spaced]]:
    """The text's own paragraphs, and each speaker's turns. With no empty line, each line is a paragraph."""
    line_end = "\n" if any(slot.after.count("\n") > 1 for slot in slots[:-1]) else _PARAGRAPH
    paragraph: list[_Spaced] = []
    line = 0  # columns so far
    for slot, following in pairwise(slots):
        space, line = slot.after, line + columns(slot.written) + len(slot.after)
        meets_gap = slot.gap != following.gap
        is_apart = meets_gap and _pause(slot, following) > _APART
        if space.count("\n") > 1 or slot.word.speaker != following.word.speaker or is_apart:
            space = _PARAGRAPH
        elif "\n" in space and (slot.parting == Break.SENTENCE or line <= _WRAPPED_COLUMNS):
            space = line_end
        elif "\n" in space or meets_gap or not slot.written:
            space = " " * (not is_unspaced(slot.written))
        else:
            space = " " * bool(space)
        line *= "\n" not in slot.after
        paragraph.append((slot, space))
        if space == _PARAGRAPH:
            yield paragraph
            paragraph = []
    if slots:
        yield [*paragraph, (slots[-1], "")]


def _pause(slot: Slot, following: Slot) -> float:
    end, start = slot.word.end, following.word.start
    return 0.0 if end is None or start is None else start - end


def _shortened(items: list[_Spaced], longest: int) -> Iterator[list[_Spaced]]:
    """Split a paragraph of more than `longest` words, where sentences end and pauses are long."""

    def appeal(cut: int) -> tuple[Break, float]:
        return items[cut - 1][0].parting, _pause(items[cut - 1][0], items[cut][0])

    first = 0
    while len(items) > longest and len(items) - first > _PARAGRAPH_WORDS.stop:
        cut = max((first + count for count in _PARAGRAPH_WORDS), key=appeal)
        yield items[first:cut]
        first = cut
    yield items[first:]
