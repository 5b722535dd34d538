"""Users' texts and file names may hold control characters, which a terminal would obey."""

import re
import sys

# A surrogate stands for a byte of a file name that is not UTF-8, which may be a control character too.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each control character spelled out, as in \\x1b. Line feeds and tabs stay."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def show(result: bytes) -> None:
    """Write to standard output at once. A file or a pipe gets the result as it is."""
    from latticework._runtime.files import write_stdout

    write_stdout(printable(result.decode()).encode() if sys.stdout.isatty() else result)
