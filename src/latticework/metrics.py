"""Word and character error rates."""

import functools
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from latticework.errors import LatticeworkError
from latticework.text import case_language, fold_case, join_words, plain_words, primary_language, word_spans
from latticework.text.chinese import fold_script, is_chinese
from latticework.text.printed import Kind, read_printed, words_alone

Difference = tuple[str, list[str], list[str]]
"""A run of "equal", "replace", "delete" or "insert", with its reference and hypothesis words."""

_DECIMAL_COMMA = re.compile("de|fr|es|it|pt|nl|ru|uk|pl|cs|tr|sv|da|no|fi|id")
_NUMBER = re.compile(r"((?:(?<![^\W\u3041-\u9fff]|[.,%°-])[-−][$€£¥]?)?(?:(?<![\w.])\.)?\d+(?:[.,:/]\d+)*)")
_OTHER_NUMBER_MARKS = {
    r"(?<=\d)[．٫·](?=\d)": ".",
    r"(?<=\d)：(?=\d\d(?!\d))": ":",
    r"(?<=\d)٬|(?<=[０-９])，(?=[０-９]{3})": ",",
    r"－(?=\d)|(?<![^\s(])–(?=\d)": "-",
    r"(?<=\d)\s(?=[%‰°])": "",
}
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?: \d{3})+(?!\d)")
_NUMBER_MARKS = str.maketrans("-−.,:/", "\ue000\ue000\ue001\ue002\ue003\ue004")  # private use: no punctuation
_NUMBER_MARKS_BACK = str.maketrans("\ue000\ue001\ue002\ue003\ue004", "-.,:/")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_SPOKEN_SYMBOLS = "+=×÷±°℃℉№"
_NO_TONOS = str.maketrans("άέήίόύώΐΰ", "αεηιουωϊϋ")


@dataclass(frozen=True)
class Errors:
    """Counts against a reference of so many `words` and `characters`. They add up over utterances."""

    words: int = 0
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    characters: int = 0
    character_errors: int = 0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def wer(self) -> float:
        """The word error rate, as a fraction. With no reference words, the count of insertions."""
        return (self.substitutions + self.insertions + self.deletions) / max(self.words, 1)

    @property
    def cer(self) -> float:
        """The character error rate, as a fraction. A space counts, except between Chinese characters."""
        return self.character_errors / max(self.characters, 1)


def compare(
    reference: str, hypothesis: str, *, exact: bool = False, normalize: bool = False, language: str = ""
) -> tuple[Errors, list[Difference]]:
    """The errors of one hypothesis, and where they are. `count_errors` explains the options."""
    if exact and normalize:
        raise LatticeworkError("give either exact or normalize: normalising takes case and punctuation away")
    if language and not re.fullmatch(r"[A-Za-z]{2,3}(?:[-_]\w+)*", language):
        raise LatticeworkError(f"the language must be a tag such as en or zh-TW, not {language!r}")
    if not exact:
        reference, hypothesis = (_COLOUR_CODE.sub("", text) for text in (reference, hypothesis))
    texts = [_spoken(reference, hypothesis), _spoken(hypothesis, reference)]
    if normalize:
        if (
            primary_language(language or "zh") == "zh"
            and texts[0] != texts[1]
            and all(map(is_chinese, texts))
        ):
            texts = list(map(fold_script, texts))
        texts = list(map(_normalizer(primary_language(language or "en") == "en"), texts))
    if exact or normalize:
        truth, guess = ([text[start:end] for start, end in word_spans(text)] for text in texts)
    else:
        texts = [_ungrouped(text, language) for text in texts]
        old, new = _words(*texts), _words(*texts[::-1])
        truth, guess = _in_one_case(old, new, language), _in_one_case(new, old, language)
    # The hint starts RapidFuzz on a narrow band, which makes a long and mostly right text near linear.
    differences = [
        (run.tag, truth[run.src_start : run.src_end], guess[run.dest_start : run.dest_end])
        for run in Levenshtein.opcodes(truth, guess, score_hint=64)
    ]
    counts: Counter[str] = Counter()
    for tag, old, new in differences:
        counts[tag] += max(len(old), len(new))
    characters = join_words(truth)
    wrong = Levenshtein.distance(characters, join_words(guess), score_hint=64)
    return Errors(
        len(truth), counts["replace"], counts["insert"], counts["delete"], len(characters), wrong
    ), differences


def count_errors(
    references: Iterable[str],
    hypotheses: Iterable[str],
    *,
    exact: bool = False,
    normalize: bool = False,
    language: str = "",
) -> Errors:
    """The errors of many pairs of texts, summed. Two strings are one pair.

    Tags and speaker labels are no words. Case and punctuation count only if `exact`. With `normalize`, texts
    are rewritten as for the public leaderboards, so that "$25" equals "twenty-five dollars", and the two
    scripts of Chinese are equal. `language` is a
    BCP 47 tag; without one, `normalize` assumes English.
    """
    truths, guesses = ([texts] if isinstance(texts, str) else [*texts] for texts in (references, hypotheses))
    if len(truths) != len(guesses):
        raise LatticeworkError(f"there are {len(truths)} references, but {len(guesses)} hypotheses")
    if not all(isinstance(text, str) for text in truths + guesses):
        raise LatticeworkError("references and hypotheses are strings; of a result, give its .text")
    count = functools.partial(compare, exact=exact, normalize=normalize, language=language)
    return sum((count(*pair)[0] for pair in zip(truths, guesses, strict=True)), Errors())


@functools.cache
def _normalizer(is_english: bool) -> Callable[[str], str]:
    """Those of Radford et al., 2022 (arXiv:2212.04356, appendix C), without the package's own additions."""
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    # The original takes vowel signs for punctuation, which cuts each Hindi or Thai word to pieces.
    return EnglishTextNormalizer(compat="whisper") if is_english else BasicTextNormalizer(preserve_marks=True)


def _spoken(text: str, other: str) -> str:
    """The text without tags and labels. A label stays if the other text has it as words in the same place."""
    if (alone := words_alone(text)) == text or not re.search("[:：]", text):
        return alone
    runs, at = [], 0
    for kind, tokens in groupby(read_printed(text), operator.attrgetter("kind")):
        run = ""
        for token in tokens:
            run, at = run + text[at : token.start] + token.text, token.end
        runs.append((kind, run) if kind is not Kind.TAG else (Kind.WORD, " "))
    words = [(index, word) for index, (_, run) in enumerate(runs) for word in plain_words(fold_case(run))]
    others = plain_words(fold_case(words_alone(other)))
    edits = Levenshtein.editops([word for _, word in words], others, score_hint=64)
    unsaid = {words[edit.src_pos][0] for edit in edits if edit.tag != "insert"}
    said = {index for index, _ in words} - unsaid
    return "".join(
        run if kind is Kind.WORD or index in said else " " for index, (kind, run) in enumerate(runs)
    )


class _Unspoken(dict[int, str | int]):
    """A table for `str.translate` that fills itself. It drops what is invisible, and blanks ornaments."""

    def __missing__(self, code: int) -> str | int:
        kind = unicodedata.category(character := chr(code))
        is_ornament = kind in ("So", "Sm", "Cc") and character not in _SPOKEN_SYMBOLS
        self[code] = "" if kind == "Cf" or character in "\ufe0f\u0640" else " " if is_ornament else code
        return self[code]


_UNSPOKEN = _Unspoken()


def _ungrouped(text: str, language: str) -> str:
    """The text with the marks of its numbers in ASCII, and without thousands separators."""
    if not re.search(r"\d", text):
        return text
    for pattern, mark in _OTHER_NUMBER_MARKS.items():
        text = re.sub(pattern, mark, text)
    return _grouped(primary_language(language)).sub(lambda found: re.sub(r"\D", "", found[0]), text)


def _words(text: str, other: str) -> list[str]:
    """The words without punctuation, except for the sign, point and colon of a number.

    "12 500" is two numbers, unless the `other` text has it as one.
    """
    if has_digits := re.search(r"\d", text):
        numbers = set(re.findall(r"\d+", other))
        text = _SPACED_THOUSANDS.sub(
            lambda found: whole if (whole := found[0].replace(" ", "")) in numbers else found[0], text
        )
        text = _NUMBER.sub(lambda number: number[0].translate(_NUMBER_MARKS), text)
    words = [word for word in plain_words(text.translate(_UNSPOKEN)) if word.strip("#^")]
    return [word.translate(_NUMBER_MARKS_BACK) for word in words] if has_digits else words


@functools.cache
def _grouped(language: str) -> re.Pattern[str]:
    """A number with thousands separators. The language's decimal mark is one only where it cannot be that."""
    separator, point = ".," if _DECIMAL_COMMA.fullmatch(language) else ",."
    return re.compile(
        rf"(?<![\d.,])[1-9１-９١-٩]\d{{0,2}}(?:(?:,\d\d)+,\d{{3}}|(?:[{separator}'’\xa0\u2009\u202f]\d{{3}})+"
        rf"|(?:[{point}]\d{{3}}){{2,}}|[{point}]\d{{3}}(?=[{separator}]\d))(?!\d)"
    )


def _in_one_case(words: list[str], others: list[str], language: str) -> list[str]:
    """Fold case. Turkish and Greek capitals hide differences, which the other text settles."""
    if (both := "".join(words + others)).isascii():
        return fold_case(" ".join(words), language).split()
    known = {fold_case(word, language) for word in others}
    accented = {word.translate(_NO_TONOS): word for word in sorted(known)}
    likely = language or case_language(both)

    def fold(word: str) -> str:
        if (key := fold_case(word, language)) in known:
            return key
        return accented[key] if word.isupper() and key in accented else fold_case(word, likely)

    return list(map(fold, words))
