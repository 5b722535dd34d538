"""How well a line or a cue ends between two words.

The order is that of the BBC's Subtitle Guidelines and Netflix's Timed Text Style Guide: at punctuation, then
before a conjunction or a preposition, and not between words that belong together.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from latticework.text import Break, is_abbreviation, is_unspaced

# The costs of a break.
SENTENCE = 0.0
CLAUSE = 1.0
PHRASE = 4.0
NOUN_PHRASE = 6.0
PLAIN = 9.0
AWKWARD = 18.0
FORBIDDEN = 200.0  # taken only where the limits leave no other way

_PAUSE_WORTH = 14.0  # off the cost for each second of silence
_HESITATION = 0.5  # seconds; a longer pause is no better

_CONJUNCTIONS = (
    "and or but nor because that although though while when where which who whom whose if unless until "
    "whether than und oder aber weil dass wenn et ou mais que qui parce lorsque pero porque cuando y "
    "但是 但 而且 而 所以 因为 因為 如果 或者 或 以及 并且 並且 并 並 和 与 與 及"
)
_PREPOSITIONS = (
    "of to in on at by for with from into upon about without between through during against towards as "
    "mit von zu für bei nach auf aus im am zum zur de du à au aux dans pour avec sur par en con por "
    "para del al 在 把 被 从 從 对 對 向 给 給 为 為 于 於 由 以 将 將 是"
)
_DETERMINERS = (
    "a an the my your his its our their every each any i we he she they very "
    "der die das dem ein eine einen einem einer le la les un une des el los las una "
    "这 這 那 很 不 最 第"
)
_OPENS_PHRASE = frozenset(f"{_CONJUNCTIONS} {_PREPOSITIONS}".split())
_LEADS_ON = _OPENS_PHRASE | frozenset(_DETERMINERS.split())
_PARTICLES = "of 的 地 得 了 着 著 过 過 们 們 吗 嗎 呢 吧 啊 之 中 上 里 裡 — – - --"
_LEANS_BACK = frozenset(_PARTICLES.split())

_NUMERALS = "〇零一二两兩三四五六七八九十百千万萬亿億"
_NUMBER = re.compile(
    rf"\W*(?:\d[\d.,:]*|[{_NUMERALS}]+|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:-\w+)?"
    r"|hundred|thousand|[mb]illion)\W*"
)
_CHINESE_NUMBER = re.compile(
    rf"(?:第|百分之)?[{_NUMERALS}\d]+(?:(?:[点點.,]|分之)[{_NUMERALS}\d]+)*[年月日号號时時分秒个個名位次米元岁歲倍%％]?"
)
# What may not begin a line, and what may not end one (kinsoku: JIS X 4051).
_CLOSING = re.compile(
    r"[，。、；：？！）］｝〉》」』】〕〗％・ー々ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮ]|[,.;:?!)\]}”’»…%°]+(?!\w)"
)
_OPENING = re.compile(r"[(\[{“‘«„¿¡$€£¥￥#§（［｛〈《「『【〔〖]+")
_DASHES = ("-", "–", "—")


def break_costs(words: Sequence[str], partings: Sequence[Break], pauses: Sequence[float]) -> list[float]:
    """The cost of a break after each word but the last. A word ends in a space if one follows it."""
    text = "".join(words)
    terms: Sequence[str | None] = (
        _terms(text, words) if is_unspaced(text) else [word.rstrip().lower() for word in words]
    )
    costs, term = [], ""
    for index, (word, following) in enumerate(pairwise(words)):
        opens_sentence = index == 0 or partings[index - 1] == Break.SENTENCE
        term, next_term = terms[index] or term, terms[index + 1]
        is_plain = word[-1:] == " " and term.isalpha() and "a" <= following[:1] <= "z"  # as most are
        if next_term is None or (not is_plain and is_bound(word, following, partings[index], opens_sentence)):
            cost = FORBIDDEN
        elif partings[index]:
            cost = SENTENCE if partings[index] == Break.SENTENCE else CLAUSE
        else:
            cost = _phrase_cost(
                term, next_term, not opens_sentence and word.istitle() and following.istitle()
            )
            if cost < FORBIDDEN:
                cost = max(cost - _PAUSE_WORTH * min(pauses[index], _HESITATION), 2 * CLAUSE)
        costs.append(cost)
    return costs


def is_bound(word: str, following: str, parting: Break, opens_sentence: bool = False) -> bool:
    """Whether the marks at a joint forbid a break there."""
    last = word[-2:].rstrip()[-1:]
    if _CLOSING.match(following):
        return True
    if last.isalnum():
        return not word.endswith(" ") and not is_unspaced(last + following[:1])
    bare = word.rstrip()
    if _OPENING.fullmatch(bare) or (opens_sentence and bare in _DASHES):
        return True
    if last == "." and parting != Break.SENTENCE:
        return parting == Break.NONE or is_abbreviation(bare)
    return bare == word and last in "-'’" and not bare.endswith("--")


def _phrase_cost(term: str, following: str, is_name: bool) -> float:
    """Of a break between two words in lower case, with no punctuation between them."""
    if term in _LEADS_ON:
        return AWKWARD
    if _NUMBER.fullmatch(term):
        return FORBIDDEN if _NUMBER.fullmatch(following) else AWKWARD
    if is_name or following in _LEANS_BACK:
        return PLAIN if following == "of" else AWKWARD
    return PHRASE if following in _OPENS_PHRASE else NOUN_PHRASE if following in _LEADS_ON else PLAIN


def _terms(text: str, words: Sequence[str]) -> list[str | None]:
    """In Chinese and Japanese our words are characters. The true word that each begins, or else None."""
    starts = list(accumulate(map(len, words), initial=0))
    bounds = {0, *accumulate(map(len, _segmenter(_script(text)).parse(text)))}
    for number in _CHINESE_NUMBER.finditer(text):
        bounds -= set(range(number.start() + 1, number.end()))
    firsts = [
        index
        for index, start in enumerate(starts[:-1])
        if start in bounds
        or not (text[start - 1 : start + 1].isalnum() and is_unspaced(text[start - 1 : start + 1]))
    ]
    terms: list[str | None] = [None] * len(words)
    for first, last in pairwise([*firsts, len(words)]):
        terms[first] = text[starts[first] : starts[last]].rstrip().lower()
    return terms


def _script(text: str) -> str:
    if re.search("[ぁ-ヺ]", text):
        return "japanese"
    is_simplified = len(text.encode("gb2312", "ignore")) >= len(text.encode("big5", "ignore"))
    return "simplified_chinese" if is_simplified else "traditional_chinese"


@cache
def _segmenter(script: str) -> Any:
    """BudouX finds where lines may break in these scripts, with a model of a few kilobytes."""
    import budoux

    return getattr(budoux, f"load_default_{script}_parser")()
