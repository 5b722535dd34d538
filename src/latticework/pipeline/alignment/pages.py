"""What lies amid the sentences of a book and is not read: page numbers, running heads, footnotes' marks."""

import re
from bisect import bisect
from collections import Counter, defaultdict

from latticework.text import compiled

# A line that may be one: a number, a short title, or a title with a number on one side.
_LINE = (
    r"(?<![^\n\f])[^\S\n\f]*+(?P<line>"
    r"(?:[-–—\[(] ?)?(?:(?i:page|p\.|seite|página|第) ?)?(?P<alone>\d{1,4})(?: ?[-–—\])页頁])?"
    r"|(?:(?P<left>\d{1,4})[ \t]++)?(?P<title>[^\W\d][^\n\f]{0,60}?)(?:[ \t]++(?P<right>\d{1,4}))?"
    r")[^\S\n\f]*+(?![^\n\f])"
)
_FOOTNOTE_MARK = r"(?:(?<=[^\W\d⁰¹²³⁴-⁹]{3})|(?<=[.,;:!?”\"»]))[⁰¹²³⁴-⁹]+(?=\W*$)"  # and not that of km²
_SHORTEST_PAGE, _LONGEST_PAGE = 60, 10_000  # characters
_AROUND = 40  # characters of white space


def without_footnote_mark(word: str) -> str:
    return word if word.isascii() else compiled(_FOOTNOTE_MARK).sub("", word)


def page_lines(text: str) -> list[tuple[int, int]]:
    """Their offsets, in order. The more one looks like any other line, the more evidence it takes."""
    lines = [*compiled(_LINE).finditer(text)] if compiled(r"[\d\f]").search(text) else []
    titles, has_case, places = Counter(line["title"] for line in lines), not text.isupper(), defaultdict(list)
    for line in lines:
        places[_number(line)].append(line.start())

    def has_neighbour(number: int, at: int) -> bool:
        """Whether a number next to this one stands about a page away."""
        spans = (at - _LONGEST_PAGE, at - _SHORTEST_PAGE), (at + _SHORTEST_PAGE, at + _LONGEST_PAGE)
        others = (places.get(number + step, []) for step in (-2, -1, 1, 2))
        return any(bisect(each, first) < bisect(each, last) for each in others for first, last in spans)

    def is_numbered(line: re.Match[str]) -> bool:
        if (number := _number(line)) is None:
            return False
        before, after = _spaces(text, line)
        turns_page = "\f" in before + after or has_neighbour(number, line.start())
        if (title := line["title"]) is None:
            return turns_page or min(before.count("\n"), after.count("\n")) > 1
        return turns_page and (titles[title] > 1 or (has_case and title.isupper()))

    found = [line.span("line") for line in lines if is_numbered(line)]
    if len(found) * _SHORTEST_PAGE > len(text):  # a list of numbers
        return []
    edges = {edge for span in found for edge in span}
    for line in lines:
        if _number(line) is None and titles[line["title"]] > 1:
            (start, end), (before, after) = line.span("line"), _spaces(text, line)
            if "\f" in before or {start - len(before), end + len(after)} & edges:
                found.append((start, end))
    return sorted(found)


def _number(line: re.Match[str]) -> int | None:
    digits = line["alone"] or line["left"] or line["right"]
    return int(digits) if digits else None


def _spaces(text: str, line: re.Match[str]) -> tuple[str, str]:
    """The white space on its two sides."""
    start, end = line.span("line")
    before, after = text[max(start - _AROUND, 0) : start], text[end : end + _AROUND]
    return before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())]
