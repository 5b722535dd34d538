"""`latticework g2p`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from latticework.cli.common import EncodingOption, OverwriteOption
from latticework.cli.signatures import Argument, Option, command
from latticework.cli.terminal import show
from latticework.errors import FileError, LatticeworkError

_SHOWN = 20


@command
def g2p(
    words: Annotated[list[str], Argument(metavar="WORD...|FILE", help="Words, or a file of words or text.")],
    *,
    lexicon: Annotated[
        str | None, Option(metavar="FILE", help="The lexicon to use and learn from. By default, CMUdict.")
    ] = None,
    missing: Annotated[bool, Option("--missing", help="Only the words that the lexicon lacks.")] = False,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="A file to write.")] = None,
    encoding: EncodingOption = "utf-8",
    overwrite: OverwriteOption = False,
) -> None:
    """Pronounce words: from a lexicon, and by G2P where it lacks them."""
    from latticework.io.lexicon import Lexicon
    from latticework.io.lists import read_list
    from latticework.io.outputs import Outputs
    from latticework.phones.english import english_lexicon
    from latticework.phones.pronouncer import Pronouncer

    exists = os.path.exists(words[0]) and not Path(words[0]).is_dir()  # noqa: PTH110 (it never raises)
    is_file = len(words) == 1 and (exists or Path(words[0]).suffix == ".txt")
    outputs = output and Outputs(output, inputs=[lexicon, *words * is_file], overwrite=overwrite)
    if outputs:
        outputs.check()
    text = "\n".join(read_list(words[0], encoding) if is_file else words)
    known = Lexicon.load(lexicon, encoding) if lexicon else english_lexicon()
    pronouncer = replace(Pronouncer.of(known), least_examples=1)
    is_list = len(text.split()) == sum(bool(line.strip()) for line in text.split("\n"))  # and not prose
    given = [each.strip('",;') for each in text.split()] if is_list else pronouncer.words(text)
    if not (wanted := dict.fromkeys(filter(None, given))):
        raise FileError(words[0], "it holds no words") if is_file else LatticeworkError("those are no words")
    found = {
        word: pronouncer.pronounce(word) for word in wanted if not (missing and pronouncer.is_word(word))
    }
    content = "".join(
        f"{word}\t{' '.join(pronouncer.phones.names[phone] for phone in way.phones)}\n"
        for word, ways in found.items()
        for way in ways
    ).encode(errors="replace")
    if outputs:
        outputs.write("", content)
    else:
        show(content)
    if failed := [word for word, ways in found.items() if not ways]:
        listed = ", ".join(failed[:_SHOWN]) + ", ..." * (len(failed) > _SHOWN)
        raise LatticeworkError(
            f"G2P knows no digits, and only the lexicon's letters, so it left out: {listed}"
        )
