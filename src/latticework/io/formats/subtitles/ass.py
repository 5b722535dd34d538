"""Advanced SubStation Alpha, and the older SSA. An event's name is its speaker."""

import re
from collections.abc import Sequence

from latticework.io.formats.subtitles import WORD_JOINER, Dialect, Entry, bad_times, clock, seconds
from latticework.transcript import Cue

_EVENTS = re.compile(r"^[^\S\n]*\[Events\][^\S\n]*$", re.MULTILINE | re.IGNORECASE)
_LINE = re.compile(r"^[^\S\n]*(Format|Dialogue) *:(.*)", re.MULTILINE | re.IGNORECASE)
_FIELDS = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text"
_EXAMPLE = "Dialogue: 0,0:01:02.50,0:01:04.00,Default,,0,0,0,,Text"
_TIME = r"-?\d{1,4}:\d\d?:\d\d?(?:\.\d{1,3})?"
_DRAWING = r"\{(?=[^{}]*\\p[1-9])[^{}]*\}[^{]*"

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
        entries, event = [], _event_pattern(_FIELDS)
        lines = list(_LINE.finditer(document, events.end()))
        for line in lines:
            if line[1].lower() == "format":
                event = _event_pattern(line[2])
                continue
            found = event.fullmatch(document, *line.span(2))
            if not found or not {"start", "end", "text"} <= set(event.groupindex):
                raise bad_times(document, line.start(), _EXAMPLE)
            start, end = (0.0 if time[0] == "-" else seconds(time) for time in found.group("start", "end"))
            speaker = found.groupdict().get("name", "").strip()
            cue = Cue(start, end, self.shown(found["text"]), ((0, speaker),) if speaker else ())
            entries.append(Entry(cue, found.span("start"), found.span("end"), found.span("text")))
        return entries if lines else None

    def stamp(self, seconds: float) -> str:
        """pysubs2's stops at ten hours."""
        return "{}:{:02}:{}".format(*clock(seconds, 2))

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
        return re.sub(_TIME, lambda _: next(stamps), opening, count=2) + self.escape(cue.text)

    def document(self, cues: Sequence[Cue]) -> str:
        from pysubs2 import SSAFile

        header = SSAFile().to_string("ass", header_notice="Written by latticework")
        return header + super().document(cues)


def _event_pattern(fields: str) -> re.Pattern[str]:
    """What follows "Dialogue:", with its fields in the order that the file declares."""
    known = {side: rf"\s*(?P<{side}>{_TIME})\s*" for side in ("start", "end")}
    known |= {"name": "(?P<name>[^,]*)", "text": "(?P<text>.*)"}
    names = fields.lower().replace("actor", "name").split(",")
    return re.compile(",".join(known.pop(name.strip(), "[^,]*") for name in names))


ASS = Ass()
