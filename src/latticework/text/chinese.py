"""Simplified and Traditional characters. A conversion changes characters one for one, and never a word."""

import functools
import re
from typing import Any

from latticework.errors import needs_extra
from latticework.text import compiled, is_han

_WIDE = str.maketrans(",.?!:; ﹐﹑﹔﹕﹖﹗､｡", "，。？！：；，，、；：？！、。")
_QUOTES = "“”‘’", "「」『』"


def wants_traditional(tag: str) -> bool:
    return bool(re.search("(?i)[-_](hant|tw|hk|mo)", tag)) and "hans" not in tag.lower()


def is_chinese(text: str) -> bool:
    """Whether it has Chinese characters, and too few kana to be Japanese."""
    return is_han(text) and 10 * len(compiled("[ぁ-ヺ]").findall(text)) < sum(map(is_han, text))


@functools.cache
def converter(table: str = "s2tw") -> Any:
    with needs_extra("zh"):
        import opencc
    return opencc.OpenCC(table).convert


def traditional(text: str) -> str:
    """In Taiwan's forms. A clause that is Traditional already stays, since 后 and 里 are right in both."""

    def convert(clause: re.Match[str]) -> str:
        old = clause[0]
        if converter("t2s")(old) != old and old.encode("big5", "replace").decode("big5") == old:
            return old
        pairs = zip(old, converter()(old), strict=True)
        return "".join(was if was + now == "台臺" else now for was, now in pairs)  # as most people write it

    return re.sub(r"\w+", convert, text)


def simplified(text: str) -> str:
    """Taiwan's table would take 么 and 著 of a Simplified text for its own, so it gets a Traditional one."""
    return text if converter("t2s")(text) == text else converter("tw2s")(traditional(text))


def fold_script(text: str) -> str:
    """A key that is the same for a text in either script."""
    return converter("tw2s")(converter()(simplified(text)))


def as_written(text: str, tag: str) -> str:
    """In the tag's script and with Chinese punctuation, at the same length. A space in Chinese is a comma."""
    characters = list(traditional(text) if wants_traditional(tag) else simplified(text))
    for mark in re.finditer(r"\W", text):
        before, after = text[: mark.start()][-1:], text[mark.end() :].lstrip()[:1]
        if (is_han(before) and is_han(after)) or (mark[0] != " " and (is_han(before) or is_han(after))):
            characters[mark.start()] = mark[0].translate(_WIDE)
    return "".join(characters).translate(str.maketrans(*_QUOTES[:: 1 if wants_traditional(tag) else -1]))
