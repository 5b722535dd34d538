"""SubRip, and its relatives WebVTT and YouTube's SBV: a line of times, the text, and an empty line."""

import html
import itertools
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from latticework.io.formats.subtitles import WORD_JOINER, Dialect, Entry, bad_times, clock, seconds, tidy
from latticework.transcript import Cue

_STAMP = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[,.]\d{1,3})?"
# Editors put marks of direction into right-to-left files, and word processors and translators redraw arrows.
_SPACE = r"(?:[^\S\n]|[\u200e\u200f\u202a-\u202e\ufeff])*+"
_ARROW = r"(?:[-–—]+ ?>|→)"
# A line that is meant to give times, however badly. "9:30 -> lunch" is text.
_ARROW_LINE = re.compile(
    rf"^{_SPACE}-?\d+:\d(?:.*-->|\d*[:,.]\d.*->|.*:\d\d[,.]\d+{_SPACE}{_ARROW})", re.MULTILINE
)
_LIKE_TIMES = r"(?<![^\n])-?\d+(?=:\d.*[>→])"
_NUMBER_AT_END = re.compile(rf"^{_SPACE}\d+{_SPACE}\s*\Z", re.MULTILINE)
_NUMBER_OF_CUE = re.compile(rf"^\d+(?={_SPACE}\n{_SPACE}{_STAMP}{_SPACE}{_ARROW})", re.MULTILINE)
_CLOSED_TAG = re.compile(r"<([A-Za-z]\w*)(?:\s[^<>]*)?>([^<]*)</\1>")
_ENTITY = re.compile(r"&#?\w{1,8};")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s++([^<>]+)>")
_NOT_A_CUE = re.compile(r"\n\n[^\S\n]*+(?:\n[^\S\n]++)*+\n?(?:NOTE|STYLE|REGION|WEBVTT)\b")
_CUE_NAME = re.compile(r"\n[^\S\n]*\n[^\n]*\n\Z")


class SubRip(Dialect):
    name = "srt"
    markup = re.compile(r"</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{(?:\\|[a-z]:)[^{}]*\}", re.IGNORECASE)
    # What follows the times on their line are settings.
    timing = re.compile(
        rf"^{_SPACE}({_STAMP}){_SPACE}{_ARROW}{_SPACE}({_STAMP})(?![,.]?\d|:).*\n?", re.MULTILINE
    )
    timing_line = _ARROW_LINE
    example = "00:01:02,500 --> 00:01:04,000"
    syntax = re.compile(
        r"<(?= */? *[A-Za-z])|\\(?=[A-Za-z])|\{(?=\\|[A-Za-z]:)|\d(?=:\d\d?:\d\d?[,.]\d)|&(?=#?\w+;)"
        f"|{_LIKE_TIMES}"
    )

    def entries(self, document: str) -> list[Entry] | None:
        lines = [found.start() for found in self.timing_line.finditer(document)]
        if not self._is_header(document[: lines[0]] if lines else document, bool(lines)):
            return None
        entries = []
        for start, limit in pairwise([*lines, len(document)]):
            if not (times := self.timing.match(document, start)):
                raise bad_times(document, start, self.example)
            body = self._body(document[times.end() : limit], is_last=limit == len(document)).rstrip("\n")
            cue = Cue(seconds(times[1]), seconds(times[2]), self.shown(body), self._voices(body))
            entries.append(Entry(cue, times.span(1), times.span(2), (times.end(), times.end() + len(body))))
        return entries

    def _is_header(self, header: str, has_cues: bool) -> bool:
        is_plausible = not header.strip() or _NUMBER_AT_END.search(header) is not None
        return has_cues and is_plausible and not header.lstrip().startswith("WEBVTT")

    def _body(self, text: str, is_last: bool) -> str:
        """The cue's own part of what stands between its times and the next."""
        is_whole = is_last or re.fullmatch(r"\d+\n\n+", text)  # a file may have no numbers
        return (text if is_whole else _NUMBER_AT_END.sub("", text)).rstrip().removesuffix("\x1a").rstrip()

    def _voices(self, body: str) -> tuple[tuple[int, str], ...]:
        return ()

    def shown(self, body: str) -> str:
        """A tag that a player does not know is markup if it is closed, and else text."""
        return tidy(self.unescape(_CLOSED_TAG.sub(r"\2", self.markup.sub("", body))))

    def stamp(self, seconds: float) -> str:
        return "{:02}:{:02}:{}".format(*clock(seconds, 3)).replace(".", ",")

    def escape(self, text: str) -> str:
        return self.syntax.sub(rf"\g<0>{WORD_JOINER}", text)

    def unescape(self, text: str) -> str:
        text = re.sub(r"\\N|(?i:<br ?/?>)", "\n", text).replace("\\h", " ")
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)

    def block(self, cue: Cue, number: int) -> str:
        """pysubs2's writer would take the text for its own markup, and drop a cue that holds `{\\p1}`."""
        return f"{number}\n{self.stamp(cue.start)} --> {self.stamp(cue.end)}\n{self._marked_up(cue)}"

    def _marked_up(self, cue: Cue) -> str:
        return self.escape(cue.text)

    def reprint(self, document: str, cues: Sequence[Cue], delay: float = 0.0) -> str:
        document = super().reprint(document, cues, delay)
        if any(cue.place is None for cue in cues):
            numbers = itertools.count(1)
            return _NUMBER_OF_CUE.sub(lambda _: str(next(numbers)), document)
        return document


class WebVtt(SubRip):
    name = "vtt"
    markup = re.compile(r"<rt>[^<>]*(?:</rt>)?|<(?!\s)[^<>]*>")  # ruby text repeats its base
    word_time = re.compile(f"<{_STAMP}>")
    # FFmpeg takes these for codes and knows no escape for a backslash; pysubs2 takes times for a new cue.
    syntax = re.compile(rf"\\(?=[Nnh])|\d(?=:\d\d\.\d\d)|{_LIKE_TIMES}")

    def _is_header(self, header: str, has_cues: bool) -> bool:
        return header.lstrip().startswith("WEBVTT")

    def _body(self, text: str, is_last: bool) -> str:
        """An empty line should end the cue, but editors strip the space from a line that holds no more."""
        text = _NOT_A_CUE.split(f"\n{text}", maxsplit=1)[0]
        return (text if is_last else _CUE_NAME.sub("", text))[1:]

    def _voices(self, body: str) -> tuple[tuple[int, str], ...]:
        """Tags and the tidying of lines move the text, but leave all its characters that are not spaces."""
        if len(parts := _VOICE.split(body)) == 1:
            return ()
        text = self.shown(body)
        offsets = [at for at, character in enumerate(text) if not character.isspace()]
        counts = accumulate(len("".join(self.shown(part).split())) for part in parts[::2])
        return tuple(
            (offsets[count] if count < len(offsets) else len(text), tidy(html.unescape(name)))
            for count, name in zip(counts, parts[1::2], strict=False)
        )

    def shown(self, body: str) -> str:
        return Dialect.shown(self, body)

    def stamp(self, seconds: float) -> str:
        return "{:02}:{:02}:{}".format(*clock(seconds, 3))

    def escape(self, text: str) -> str:
        return html.escape(super().escape(text), quote=False)

    def unescape(self, text: str) -> str:
        return html.unescape(text)

    def _marked_up(self, cue: Cue) -> str:
        starts = [offset for offset, _ in cue.voices]
        opening, *parts = (self.escape(cue.text[a:b]) for a, b in pairwise([0, *starts, len(cue.text)]))
        names = (self.escape(" ".join(name.split())) for _, name in cue.voices)
        return opening + "</v>".join(f"<v {name}>{part}" for name, part in zip(names, parts, strict=True))

    def document(self, cues: Sequence[Cue]) -> str:
        return "WEBVTT\n\n" + super().document(cues)


class Sbv(SubRip):
    name = "sbv"
    markup = re.compile(r"(?!)")  # it has none
    timing = re.compile(
        r"^[^\S\n]*(\d{1,4}:\d\d?:\d\d?\.\d{1,3}) ?, ?(\d{1,4}:\d\d?:\d\d?\.\d{1,3})[^\S\n]*$\n?",
        re.MULTILINE,
    )
    timing_line = re.compile(r"^[^\S\n]*\d+:\d+:\d+\.\d+ ?,", re.MULTILINE)
    example = "0:01:02.500,0:01:04.000"
    syntax = re.compile(r"\d(?=:\d+:\d+\.\d)|\[(?=br\])|<(?=[Bb][Rr])|\\(?=[Nh])|&(?=#?\w+;)")

    def _is_header(self, header: str, has_cues: bool) -> bool:
        return has_cues and not header.strip()

    def _body(self, text: str, is_last: bool) -> str:
        return text.rstrip()

    def shown(self, body: str) -> str:
        return Dialect.shown(self, body.replace("[br]", "\n"))

    def stamp(self, seconds: float) -> str:
        return "{}:{:02}:{}".format(*clock(seconds, 3))

    def block(self, cue: Cue, number: int) -> str:
        return f"{self.stamp(cue.start)},{self.stamp(cue.end)}\n{self.escape(cue.text)}"


SRT, VTT, SBV = SubRip(), WebVtt(), Sbv()
