"""Advanced SubStation Alpha, and the older SSA. An event's name is its speaker."""

import re
from collections.abc import Sequence
from itertools import accumulate

from pysubs2 import SSAFile
from pysubs2.time import ms_to_times

from latticework.io.formats.subtitles import WORD_JOINER, Dialect, Entry, bad_times, seconds
from latticework.transcript import Cue

_EVENTS = re.compile(r"^[^\S\n]*\[Events\][^\S\n]*$", re.MULTILINE | re.IGNORECASE)
_LINE = re.compile(r"^[^\S\n]*(Format|Dialogue) *:(.*)", re.MULTILINE | re.IGNORECASE)
_FIELDS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
_TIME = re.compile(r"\s*(-?)(\d{1,4}:\d\d?:\d\d?(?:\.\d{1,3})?)\s*")
_DRAWING = r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*"

# Only libass has an escape for braces, and other readers would drop what is between them. So wide braces
# stand in, with a word joiner by which we know them again.
_ESCAPES = {"{": f"{WORD_JOINER}｛", "}": f"{WORD_JOINER}｝", "\\": f"\\{WORD_JOINER}", "\n": "\\N"}
_CODES = {code: text for text, code in _ESCAPES.items()} | {"\\n": " ", "\\h": " ", "\\{": "{", "\\}": "}"}
_CODE = re.compile("|".join(map(re.escape, _CODES)))


class Ass(Dialect):
    name = "ass"
    markup = re.compile(rf"{_DRAWING}|(?<!\\)\{{[^{{}}]*\}}")
    ending = "\n"

    def entries(self, document: str) -> list[Entry] | None:
        if not (events := _EVENTS.search(document)):
            return None
        entries, names = [], _FIELDS
        lines = list(_LINE.finditer(document, events.end()))
        for line in lines:
            if line[1].lower() == "format":
                names = line[2].lower().replace(" ", "").replace("actor", "name").split(",")
                continue
            values = line[2].split(",", len(names) - 1)
            fields = dict(zip(names, values, strict=False))
            offsets = dict(
                zip(
                    names, accumulate((len(each) + 1 for each in values), initial=line.start(2)), strict=False
                )
            )
            times = [
                _TIME.fullmatch(document, offsets[side], offsets[side] + len(fields[side]))
                for side in ("start", "end")
                if side in fields
            ]
            if "text" not in fields or len(times) < 2 or times[0] is None or times[1] is None:
                raise bad_times(
                    document, line.start(), "Dialogue: 0,0:01:02.50,0:01:04.00,Default,,0,0,0,,Text"
                )
            start, end = times[0], times[1]
            speaker = fields.get("name", "").strip()
            span = (0.0 if time[1] else seconds(time[2]) for time in (start, end))
            cue = Cue(next(span), next(span), self.shown(fields["text"]), ((0, speaker),) if speaker else ())
            entries.append(
                Entry(
                    cue,
                    (start.start(1), start.end(2)),
                    (end.start(1), end.end(2)),
                    (offsets["text"], line.end()),
                )
            )
        return entries if lines else None

    def stamp(self, seconds: float) -> str:
        """pysubs2's stops at ten hours."""
        hours, minutes, whole, thousandths = ms_to_times(10 * ((max(round(seconds * 1000), 0) + 5) // 10))
        return f"{hours}:{minutes:02}:{whole:02}.{thousandths // 10:02}"

    def escape(self, text: str) -> str:
        return text.translate(str.maketrans(_ESCAPES))

    def unescape(self, text: str) -> str:
        return _CODE.sub(lambda code: _CODES[code[0]], text)

    def block(self, cue: Cue, number: int) -> str:
        speaker = " ".join(cue.voices[0][1].replace(",", " ").split()) if cue.voices else ""
        times = f"{self.stamp(cue.start)},{self.stamp(cue.end)}"
        return f"Dialogue: 0,{times},Default,{speaker},0,0,0,,{self.escape(cue.text)}"

    def added(self, cue: Cue, document: str, neighbour: Entry) -> str:
        """In the style of its neighbour."""
        opening = document[document.rfind("\n", 0, neighbour.start[0]) + 1 : neighbour.body[0]]
        stamps = iter([self.stamp(cue.start), self.stamp(cue.end)])
        return _TIME.sub(lambda _: next(stamps), opening, count=2) + self.escape(cue.text)

    def document(self, cues: Sequence[Cue]) -> str:
        header = SSAFile().to_string("ass", header_notice="Written by latticework")
        return header + super().document(cues)


ASS = Ass()
