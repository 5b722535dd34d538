"""Texts as they are printed: with speaker labels, tags for sounds, dashes, and hyphens at the ends of lines.

Each search begins at a mark that `str.find` or a pattern's first character locates, so that a text without
such marks costs next to nothing.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from latticework.text import compiled, is_unspaced, word_spans

IsWord = Callable[[str], bool]
"""Whether a lexicon has a word, as it is written. That overrules every guess made here."""

HYPHENS = "-\u2010\u2011\xad¬"  # the last is how OCR writes one at the end of a line

_LONGEST_LABEL = 60  # characters
_LINES_A_TURN = 20  # at most, on average; wrapped prose begins a line with a name and a colon more seldom
_NAME_WORD = r"[^\W\d_][\w'’.\u0300-\u036f\u0900-\u0dff-]*+"
_NAME = rf"{_NAME_WORD}(?:,(?= \D))?(?: (?:{_NAME_WORD}|#?\d{{1,3}}|&)){{0,5}}"
# What comes before the colon: the start of a line or the end of a sentence, and then the name.
_LABEL = (
    r"(?m)(?:(?P<line>^[^\S\n]*(?:[-–—] ?|>>+ ?|[\[(]?[\d:.,]{4,12}[\])]? )?)"
    r"|[.!?…\]\"”] +(?:>>+ ?|- )?|[。！？])"
    rf"(?P<label>[*\[]{{0,2}}(?P<name>{_NAME})[*\]]{{0,2}}"
    r"(?: ?[(\[][^()\[\]\n]*[)\]]| [\d:]{4,8})? ?)\Z"
)
_COLONS = {":": r":(?:\*\*)?(?=\s|\Z|[^\x00-\u2fff]|[A-Z][a-z' ]|(?<=[A-Z]{3}:)[a-z])", "：": "："}
# With no colon: a name and a time on a line of their own, as meeting programs write, and a court's Q. and A.
_TIMED_NAME = rf"(?m)^(?P<name>{_NAME})[ \t]+[(\[]?\d\d?:\d\d(?::\d\d)?[)\]]?(?=[^\S\n]*\n)"
_EXAMINATION = r"(?m)^(?P<name>[QA])\.(?=\s)"
_NEXT_CHARACTER = r"\s*(.?)"
_ROLE = r"(?i)(?:speaker|spk|sprecher(?:in)?|locuteur|hablante|s|p)[ _#-]*\d+|interviewe[er]"
_HEADING = (
    r"(?i)(?:note|warning|caution|important|remember|example|step|chapter|part|section|book|act|scene|lesson"
    r"|rule|tip|figure|table|first|second|third|finally|look|listen|kapitel|chapitre|capítulo|achtung)\b"
    r"|(?:i|he|she|it|we|they|you|and|but|this|that|there) "
    r"|.* (?:said|says|asked|replied|wrote|follows|is|was)$|.*(?:[说說道问問答曰是]|如下)$"
)
_PARTICLES = {"de", "del", "der", "di", "da", "la", "le", "van", "von", "bin", "al", "of", "&"}

_SOUND = (
    r"(?i)\b(?:laugh|chuckl|giggl|applau|clap|cheer|cough|sigh|gasp|groan|grunt|sniff|sneez|sob|scream|whisper"
    r"|shout|mumbl|murmur|exhal|inhal|breath|pause|nod|beep|chatter|scoff|stammer|stutter|overlap)"
    r"(?:e|[bdp]?(?:s|es|ed|ing)|ter|se|ds?)?\b"
    r"|\b(?:music|noises?|silence|inaudible|unintelligible|indistinct|unclear|cross-?talk|singing|sings|crying"
    r"|cries|throat|sic|ph|phonetic|lacht|lachen|gelächter|beifall|applaus|musik|unverständlich|rires?"
    r"|applaudissements|musique|soupire?|risas?|ríe|aplausos|música|risos|risat[ae]|applausi|musica|gelach|muziek"
    r"|смех|сме[её]тся|аплодисменты|музыка|неразборчиво|пауза|웃음|박수|음악|slams|rings|ringing|knocking|barking"
    r"|sound of|foreign language)\b|^speak(?:s|ing) \w+$|^0\.\d$"
    r"|^(?:大?笑[声聲]?|[掌鼓][声聲掌]|音[乐樂楽]|拍手)$"
)
_VOICE = r"<v(?:\.[^\s<>]+)?[ \t]+([^<>\n]{1,80})>"
_AFTER_TAG = r"[.,;:!?]*"
_STAMP = r"(?:\d\d?:\d\d|00?):\d\d(?:[.,]\d+)?"  # as a time of day is seldom written
_TIME_STAMP = rf"(?m)^{_STAMP}(?=\s)|\({_STAMP}\)[.,;:!?]*"
_TAGS = {
    "[": r"\[[^\[\]\n]{0,400}(?:\n[^\[\]\n]{1,80})?\]" + _AFTER_TAG,
    "{": r"\{[^{}\n]{1,60}\}" + _AFTER_TAG,
    "<": r"<(?:[/|]?[\w.:-]{1,40}[/|]?|(?<!\w<)[^\W\d]+(?: [^\W\d]+){1,3}|\w+ [\w:-]+=[^<>\n]{1,80})>",
    # Those of NIST, of Sphinx and of Kaldi.
    "%": r"%(?<![^\s(]%)(?:HESITATION|BCACK|BCNACK|hesitation)\b",
    "++": r"\+\+(?<!\S..)[A-Za-z]+\+\+",
    "!SIL": r"!SIL\b",
    **{note: f"{note}[{note}\ufe0f]*" for note in "♪♫♬♩🎵🎶"},
}
# These hold spoken words as often as tags.
_BRACKETS = {
    "(": r"\(\(?([^()\n]{1,80})\)\)?" + _AFTER_TAG,
    "（": "（([^（）\n]{1,12})）",
    "【": "【([^【】\n]{1,12})】",
    "*": r"\*([^\W\d][^*\n]{1,30})\*",
}
_LONGEST_TAG, _LONGEST_NOTE = 4, 10  # words in round brackets, inside a sentence and between two
_BETWEEN_SENTENCES = r"(?m)(?:^-?|[.!?…:>♪])[^\S\n]*\Z"
_NEW_SPEAKER = r">>(?<!\S>>)>*"

_DASH = r"(?<=[^\s.…—―–-])(?:[—―]+|(?<!\d)–|–(?!\d)|--+|\.{3,}|…+)(?=[\"'“‘(¿¡]*\w)"
_BROKEN_WORDS = {
    hyphen: rf"{hyphen}(?<=[^\W\d_].)[^\S\n]*\n[^\S\n]*(?=([^\W\d_]++)(?!:\s+[A-Z])(-?))"
    for hyphen in HYPHENS
}
_WORD_SO_FAR = r"(?<![\w-])[\w-]++\Z"
_LONGEST_WORD = 60
_COMPOUND = r"(?<!\w)\w++-\w+"
_KEEPS_HYPHEN = r"(?i)well|self|half|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|.*-.*"


class Kind(Enum):
    """What a token is. Labels and tags take no sound, unless they were read aloud."""

    WORD = "word"
    LABEL = "label"
    TAG = "tag"


class Token(NamedTuple):
    """A word of a text, or of a label or tag in it.

    Attributes:
        start, end: offsets into the text.
        text: what stands there, but in one piece if the end of a line broke it.
        speaker: the name in the last label, counting the token's own.
    """

    start: int
    end: int
    text: str
    kind: Kind
    speaker: str | None


class _Aside(NamedTuple):
    """A whole label or tag."""

    start: int
    end: int
    kind: Kind
    name: str | None = None


def read_printed(text: str, is_word: IsWord | None = None) -> list[Token]:
    """The tokens of a text, in order. Only white space is left out. Words joined by a dash come apart."""
    is_word = is_word or _no_word
    joints = {end: joint for _, end, joint in _line_end_hyphens(text, is_word)}
    tokens: list[Token] = []
    speaker, at = None, 0
    for aside in [*_asides(text, is_word), _Aside(len(text), len(text), Kind.TAG)]:
        for start, end in _words(text, at, aside.start, is_word):
            word = text[start:end]
            if start in joints and tokens and tokens[-1].kind is Kind.WORD:
                head = tokens.pop()
                start, word = head.start, head.text[:-1] + joints[start] + word
            tokens.append(Token(start, end, word, Kind.WORD, speaker))
        if aside.kind is Kind.LABEL:
            speaker = aside.name
        spans = _words(text, aside.start, aside.end, is_word)
        tokens += [Token(start, end, text[start:end], aside.kind, speaker) for start, end in spans]
        at = aside.end
    return tokens


def words_alone(text: str, is_word: IsWord | None = None) -> str:
    """The text with a space for each label and tag, and with its broken words made whole."""
    is_word = is_word or _no_word
    edits = [(aside.start, aside.end, " ") for aside in _asides(text, is_word)]
    parts, at = [], 0
    for start, end, replacement in sorted([*edits, *_line_end_hyphens(text, is_word)]):
        parts += [text[at:start], replacement]
        at = max(at, end)
    return "".join([*parts, text[at:]]) if parts else text


def _no_word(word: str) -> bool:
    return False


def _find(patterns: dict[str, str], text: str) -> Iterator[re.Match[str]]:
    for mark, pattern in patterns.items():
        if mark in text:
            yield from compiled(pattern).finditer(text)


def _words(text: str, start: int, end: int, is_word: IsWord) -> Iterator[tuple[int, int]]:
    for first, last in word_spans(text[start:end]):
        first, last = start + first, start + last
        if not (word := text[first:last]).isalpha():
            cuts = [dash.end() for dash in compiled(_DASH).finditer(text, first, last)]
            for cut in cuts if cuts and not is_word(word) else ():
                yield first, cut
                first = cut
        yield first, last


def _asides(text: str, is_word: IsWord) -> Iterator[_Aside]:
    """In order. Of two that overlap, the one that begins first stands, or else the longer, or the label."""
    timed = text if compiled(r":\d\d").search(text) else ""
    found = [
        *_labels(text.replace("\xa0", " "), is_word),
        *_bare_labels(_EXAMINATION, text if "\nQ." in text else ""),
        *_bare_labels(_TIMED_NAME, timed),
        *(_Aside(*stamp.span(), Kind.TAG) for stamp in _find({":": _TIME_STAMP}, timed)),
        *(_Aside(*voice.span(), Kind.LABEL, voice[1].strip()) for voice in _find({"<": _VOICE}, text)),
        *(_Aside(*mark.span(), Kind.LABEL) for mark in _find({">": _NEW_SPEAKER}, text)),
        *(
            _Aside(*tag.span(), Kind.TAG)
            for tag in [*_find(_TAGS, text), *filter(_holds_tag, _find(_BRACKETS, text))]
            if not is_word(tag[0].rstrip(".,;:!?"))
        ),
    ]
    at = 0
    for aside in sorted(found, key=lambda aside: (aside.start, -aside.end)):
        if aside.start >= at:
            yield aside
            at = aside.end


def _holds_tag(brackets: re.Match[str]) -> bool:
    """Whether a few words in brackets name a sound, or stand between sentences and are not one."""
    text, (start, end), inside = brackets.string, brackets.span(), brackets[1].strip()
    if not inside or (length := len(inside.split())) > _LONGEST_NOTE:
        return False
    if length <= _LONGEST_TAG and compiled(_SOUND).search(inside):
        return True
    following = text[end : end + 4].lstrip(" \t\r")[:1]
    return (
        text[start] != "*"
        and inside[-1].isalpha()
        and (following in "\n" or (following.isalpha() and not following.islower()))
        and compiled(_BETWEEN_SENTENCES).search(text, max(start - 4, 0), start) is not None
    )


def _labels(text: str, is_word: IsWord) -> Iterator[_Aside]:
    """Names before a colon. The less one looks like a label by itself, the more company it needs."""
    candidates = []
    for colon in _find(_COLONS, text):
        at = colon.start()
        found = compiled(_LABEL).search(
            text, max(at - _LONGEST_LABEL, text.rfind("\n", max(at - _LONGEST_LABEL, 0), at)), at
        )
        if found and _is_name(name := found["name"]) and not is_word(found["label"].split()[-1] + colon[0]):
            after = compiled(_NEXT_CHARACTER).match(text, colon.end(), colon.end() + 8)
            label = _Aside(found.start("label"), colon.end(), Kind.LABEL, name)
            candidates.append((label, name, found["line"] is not None, after[1] if after else ""))
    counts = Counter(name for _, name, *_ in candidates)
    lines = sum(opens_line for _, _, opens_line, _ in candidates)
    is_dialogue = lines > 1 and lines * _LINES_A_TURN > text.count("\n")
    for label, name, opens_line, following in candidates:
        if "," in name and not (opens_line and (name.isupper() or counts[name] > 1)):  # "Lee, Ann"
            continue
        if compiled(_ROLE).fullmatch(name) or (name.isupper() and (opens_line or following.isupper())):
            yield label
        elif name[0].islower() or not opens_line:
            if counts[name] > 1 and (opens_line or not (name[0].islower() or following.islower())):
                yield label
        elif is_dialogue or counts[name] > 1 or (name[0].isupper() and not following.islower()):
            yield label


def _bare_labels(pattern: str, text: str) -> Iterator[_Aside]:
    """Only the company of others makes one a label."""
    candidates = compiled(pattern).finditer(text) if text else ()
    found = [each for each in candidates if _is_name(each["name"]) and not each["name"].islower()]
    if len(found) > 1 and len(found) * _LINES_A_TURN > text.count("\n"):
        yield from (_Aside(*each.span(), Kind.LABEL, each["name"]) for each in found)


def _is_name(name: str) -> bool:
    if compiled(_HEADING).match(name) or (is_unspaced(name) and len(name) > 6):
        return False
    words = name.split()
    return (
        len(words) == 1
        or compiled(_ROLE).fullmatch(name) is not None
        or not any(word[0].islower() for word in [words[0], words[-1], *set(words) - _PARTICLES])
    )


def _line_end_hyphens(text: str, is_word: IsWord) -> Iterator[tuple[int, int, str]]:
    """The offsets of each hyphen and line break inside a word, and what the whole word has there."""
    compounds = None
    for found in _find(_BROKEN_WORDS, text):
        start, tail = found.start(), found[1]
        before = compiled(_WORD_SO_FAR).search(text, max(start - _LONGEST_WORD, 0), start)
        head = before[0] if before else ""
        # Before a capital the hyphen marks an interruption, and in "Ein- und Ausgang" an omission.
        continues = tail[0].islower() or (head.isupper() and tail.isupper())
        if not continues or tail in ("und", "oder") or is_word(head + "-"):
            continue
        if compounds is None:
            compounds = set(compiled(_COMPOUND).findall(text.lower()))
        is_compound = (
            found[2]
            or compiled(_KEEPS_HYPHEN).fullmatch(head)
            or f"{head}-{tail}".lower() in compounds
            or is_word(f"{head}-{tail}")
            or (is_word(head) and is_word(tail))
        )
        keeps_hyphen = is_compound and text[start] != "\xad" and not is_word(head + tail)
        yield start, found.end(), "-" if keeps_hyphen else ""
