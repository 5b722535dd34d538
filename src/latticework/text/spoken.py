"""The ways in which written numbers, sums, dates, times, units and abbreviations can be said.

This is the expansion step of text normalisation (Sproat et al., "Normalization of non-standard words", 2001).
Nothing is chosen here: the sound decides among the ways.
"""

import functools
import re
from collections.abc import Iterable
from itertools import product

from latticework.text import join_words, languages, lower_case, primary_language
from latticework.text.chinese import wants_traditional

Ways = list[str]

MOST_WAYS = 24
_LONGEST_WORD, _MOST_PIECES, _MOST_DIGITS = 40, 8, 15
_MARKS = "\"'“”‘’„«»()[]{}*_,;:!?¿¡…—，。、；：！？（）「」『』《》"
_CURRENCIES = "$€£¥₹"
_WIDE_SIGNS = str.maketrans("０１２３４５６７８９％￥．−’", "0123456789%¥.-'") | {ord("℃"): "°C"}
_NUMBER = r"(?:\d+(?:[.,']\d+)*|(?<![\w.])\.\d+)"
_PIECE = re.compile(
    r"(?P<date>(?:\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d\d(?:\d\d)?|\d\d?[.-]\d\d?[.-]\d{4})(?!\d))"
    r"|(?P<time>\d\d?[:h][0-5]\d(?![\d:]))"
    r"|(?P<fraction>\d{1,3}/\d{1,3}(?![\d/]))"
    rf"|(?P<money>(?:US|R)?[{_CURRENCIES}]{_NUMBER}(?:(?i:bn|[kmb])\b)?|{_NUMBER}[{_CURRENCIES}])"
    r"|(?P<ordinal>\d+(?:(?i:st|nd|rd|th|[eè]re?|[eè]me|[ds]?t?e)\b|\.?[ºª]))"
    r"|(?P<decade>\d+0'?s\b)"
    rf"|(?P<number>{_NUMBER})"
    r"|(?P<letters>km/h|[^\W\d_½¼¾²³]+(?:'[^\W\d_]+)*)"
    r"|°[CF]|."
)
_ROMAN = re.compile(r"(?=.)M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})")
_NUMBERED = re.compile(
    r"(?i)chapter|part|book|act|scene|volume|war|phase|type|charles|elizabeth|george|henry|james|louis|richard"
)
_ROMAN_DIGITS = dict(zip("IVXLCDM", (1, 5, 10, 50, 100, 500, 1000), strict=True))
_SCALE = re.compile(r"(?i)thousand|(?:[mb]|tr)illion(?:en|s)?|milliard(?:en|s)|millones|mio|mrd")
_LEADING_GROUP = re.compile(rf"[{_CURRENCIES}]?\d{{1,3}}")
_TRADITIONAL = str.maketrans("万亿两点负摄块欧镑", "萬億兩點負攝塊歐鎊")


@functools.lru_cache(1 << 12)
def spoken_forms(word: str, language: str = "en", before: str = "", after: str = "") -> tuple[str, ...]:
    """The ways to say a word as it is written, between these neighbours, with the commonest first.

    They are in lower case, with no punctuation but apostrophes. There are none for a word that is simply said
    as it is spelled, nor for one that holds something whose name in the `language`, a BCP 47 tag, is unknown.
    """
    if len(word) > _LONGEST_WORD:
        return ()
    word, before, after = (each.translate(_WIDE_SIGNS).strip(_MARKS) for each in (word, before, after))
    ways = _reader(language).word(word, before, after.rstrip("."))
    said = (join_words(re.split("[ ,-]+", way.strip())) for way in ways)
    if primary_language(language) == "zh" and wants_traditional(language):
        said = (way.translate(_TRADITIONAL) for way in said)
    return tuple(filter(None, dict.fromkeys(said)))[:MOST_WAYS]


def _then(*parts: Ways) -> Ways:
    """One way of each part in turn. Those made of the commonest ways come first."""
    ranked = [(0, "")]
    for part in parts:
        pairs = product(ranked, enumerate(dict.fromkeys(part)))
        ranked = sorted(
            ((cost + rank, f"{said} {way}".strip()) for (cost, said), (rank, way) in pairs),
            key=lambda pair: pair[0],
        )[:MOST_WAYS]
    return [said for _, said in ranked]


def _in_turns(*choices: Ways) -> Ways:
    """The first way of each, then the second, so that a long list crowds no other out."""
    return [ways[rank] for rank in range(MOST_WAYS) for ways in choices if rank < len(ways)]


def _table(entries: str) -> dict[str, Ways]:
    pairs = (entry.strip().rpartition("=") for entry in entries.split(";") if entry)
    return {written: said.split("/") for written, _, said in pairs}


def _inflected(ways: Ways, rules: Iterable[tuple[str, str]]) -> Ways:
    for pattern, replacement in rules:
        ways = list(dict.fromkeys(ways + [re.sub(pattern, replacement, way) for way in ways]))
    return ways


def _chinese(number: int) -> str:
    """num2words has no Chinese."""
    for size, name in (10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"):
        if number >= size:
            count, rest = divmod(number, size)
            tail = re.sub("^十", "一十", _chinese(rest)) if rest else ""
            return ("" if number < 20 else _chinese(count)) + name + "零" * (0 < rest < size // 10) + tail
    return "零一二三四五六七八九"[number]


class _Reader:
    """Reads aloud in one language. Each method gives the ways to say its argument, or none if it cannot."""

    def __init__(self, tag: str) -> None:
        self.code = code = primary_language(tag)
        self.locale = f"{code}_{tag[-2:].upper()}"  # num2words falls back on the language
        self.signs = _table(languages.SIGNS.get(code, ""))
        self.units = _table(languages.UNITS.get(code, ""))
        self.abbreviations = _table(languages.ABBREVIATIONS.get(code, ""))
        self.months = languages.MONTHS.get(code, "").split()

    def word(self, word: str, before: str, after: str) -> Ways:
        bare = word.rstrip(".")
        if re.fullmatch(r"[^\W\d½¼¾²³]+(?:[-'][^\W\d]+)*|(?:[^\W\d]\.)+[^\W\d]|km/h", bare):
            ways = self.lettered(word, before, after)
            return [*ways, lower_case(bare, self.code).replace(".", " ").replace("/", " ")] if ways else []
        pieces = list(_PIECE.finditer(bare))
        has_sign = any(piece[0] in self.signs for piece in pieces if piece[0] != ".")
        if len(pieces) > _MOST_PIECES or not (has_sign or re.search(r"\d|[a-z]{2}\.[a-z]{2}", bare)):
            return []
        parts = [self.piece(piece, after) for piece in pieces]
        if self.code == "zh" and bare.endswith("%"):
            parts.insert(0, parts.pop())
        ways = _then(*parts)
        if re.fullmatch(r"\d+(?:-\d+)+", bare):  # as in a telephone number
            ways = _in_turns(ways, self.digits(bare.replace("-", "")))
        return self.in_context(word, ways, before, after) if bare.isdecimal() else ways

    def lettered(self, word: str, before: str, after: str) -> Ways:
        bare, key = word.rstrip("."), word.lower()
        ways = [*self.abbreviations.get(key, self.abbreviations.get(bare.lower(), []))]
        if key in ("no.", "nos.", "fig.", "p.") and not after[:1].isdigit():
            ways = []
        if word.endswith(".") and len(bare) > 2:
            ways += [month for month in self.months if month.startswith(key[:-1]) and month != key[:-1]]
        if before[-1:].isdigit():
            ways += self.units.get(bare.lower(), [])
            if before[0] in _CURRENCIES and _SCALE.fullmatch(bare):
                ways = _then(ways or [bare.lower()], self.signs.get(before[0], []))
        if _ROMAN.fullmatch(bare) and (len(bare) > 1 or (bare in "IVX" and _NUMBERED.fullmatch(before))):
            values = [_ROMAN_DIGITS[digit] for digit in bare]
            number = sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))
            article = {"en": ["the", ""], "de": ["der", "die", ""]}.get(self.code, [""])
            ways += _in_turns(self.cardinal(number), _then(article, self.ordinal(number)))
        return ways

    def in_context(self, word: str, ways: Ways, before: str, after: str) -> Ways:
        """Add what its neighbours make of a whole number: a day, an ordinal, or a group of thousands."""
        digits = word.rstrip(".")
        number = int(digits)
        if len(digits) == 3 and _LEADING_GROUP.fullmatch(before):  # as in "10 500"
            scale = 10**6 if len(after) == 3 and after.isdecimal() else 1000
            name = [re.sub("^(?:one |eine?|un )", "", way).strip() for way in self.cardinal(scale)[:1]]
            rest = _then(self.role("and"), self.cardinal(number)) if number else [""]
            if not (int(before.lstrip(_CURRENCIES)) or number):
                return ways
            return _in_turns(_then(name, rest), ways)
        if 0 < number < 32 and self.is_month(after):
            return _in_turns(self.day(number, self.role("of") if self.code == "en" else [""]), ways)
        if 0 < number < 32 and self.is_month(before):
            return _in_turns(self.day(number, [""]), ways)
        if (word.endswith(".") and self.code not in ("en", "fr", "es")) or self.code in ("ru", "uk", "pl"):
            return _in_turns(ways, self.ordinal(number))
        return ways

    def piece(self, piece: re.Match[str], after: str) -> Ways:
        text, previous = piece[0], piece.string[: piece.start()][-1:]
        following = piece.string[piece.end() :][:1]
        numbers = [int(digits) for digits in re.findall(r"\d+", text)]
        match piece.lastgroup:
            case "date":
                return self.date(*numbers)
            case "time":
                return self.time(*numbers)
            case "fraction":
                return self.fraction(*numbers)
            case "money":
                return self.money(text, unit_follows=_SCALE.fullmatch(after) is not None)
            case "ordinal":
                link = ["", *self.role("of")] if self.is_month(after) else [""]
                return _then(self.role("day"), self.ordinal(numbers[0]), link)
            case "decade" if self.code == "en":
                plurals = [re.sub("y$", "ie", way) + "s" for way in self.number(str(numbers[0]))]
                return _in_turns(plurals, _then(self.cardinal(numbers[0]), self.units["s"]))
            case "number":
                return self.number(text)
            case "letters" if text.replace("/", "").replace("'", "").isalpha():
                return [*(self.units.get(text.lower(), []) if previous.isdigit() else []), text.lower()]
        if text in "-–~〜" and following and following in "0123456789" + _CURRENCIES:
            return (
                self.role("to") if previous.isdigit() else [""] if previous else self.signs.get("<minus>", [])
            )
        if text == "/":
            return self.role("over")
        if text in "½¼¾" and previous.isdigit():
            return _then(self.role("and"), self.signs.get(text, []))
        return self.signs.get(text, [""] if text in _MARKS + "-–." else [])

    def role(self, name: str) -> Ways:
        return self.signs.get(f"<{name}>", [""])

    def is_month(self, word: str) -> bool:
        return len(key := word.lower().rstrip(".")) > 2 and any(
            month.startswith(key) for month in self.months
        )

    def numeral(self, number: int, to: str = "cardinal", **options: object) -> Ways:
        if number >= 10**_MOST_DIGITS:
            return []
        if self.code == "zh":
            return [_chinese(number)] if to == "cardinal" else []
        from num2words import num2words

        try:
            return [num2words(number, lang=self.locale, to=to, **options).lower().replace(",", "")]
        except Exception:  # each of its languages has its own way to say that it lacks a form
            return []

    def cardinal(self, number: int) -> Ways:
        ways = self.numeral(number)
        if self.code == "ja":
            ways += self.numeral(number, reading=True)
        if self.code == "ru":
            ways += [way for case in "gdaip" for way in self.numeral(number, case=case)]
            ways += self.numeral(number, gender="f")
        return _inflected(ways, languages.INFLECTIONS.get(self.code, []))

    def ordinal(self, number: int) -> Ways:
        ways = self.numeral(number, "ordinal")
        if self.code == "ru":
            ways += [way for case in "gp" for way in self.numeral(number, "ordinal", case=case)]
        return _inflected(ways, languages.ORDINAL_INFLECTIONS.get(self.code, []))

    def digits(self, digits: str) -> Ways:
        """One by one."""
        names = [self.numeral(int(digit)) for digit in digits]
        if not all(names):
            return []
        said = " ".join(name[0] for name in names)
        return [said.replace("zero", "oh"), said] if self.code == "en" else [said]

    def whole(self, digits: str) -> Ways:
        """As a quantity, as a year or a house's number, and as a code."""
        number = int(digits)
        if digits[0] == "0":
            return _in_turns(self.digits(digits), self.cardinal(number))
        if number < 100:
            return self.cardinal(number)
        head, tail = divmod(number, 100)
        paired: Ways = []
        if self.code == "en" and len(digits) in (3, 4):
            hundreds = _then(self.numeral(head), ["hundred"], self.role("and"), self.numeral(tail))
            paired = [*_then(self.numeral(head), self.two_digits(tail)), *hundreds]
            paired = paired if tail else _then(self.numeral(head), ["hundred"]) if head % 10 else []
        elif 1100 <= number < 2100 and self.code != "ja":
            paired = self.numeral(number, "year")
        is_year = 1100 <= number < 2000 or 2010 <= number < 2100
        choices = (paired, self.cardinal(number)) if is_year else (self.cardinal(number), paired)
        return _in_turns(*choices) + self.digits(digits)

    def two_digits(self, number: int) -> Ways:
        """The minutes of a time, or the end of a year."""
        return _then(self.role("zero") if number < 10 else [""], self.numeral(number))

    def number(self, text: str) -> Ways:
        """Both marks are tried in both roles, since texts do not keep to their language's habit."""
        if text.isdecimal():
            return self.whole(text)
        ways: Ways = []
        head, mark, tail = re.split(r"([.,'])(?=\d+$)", text)
        is_grouped = re.fullmatch(r"[1-9]\d{0,2}([.,'])(?:\d\d\d?\1)*\d{3}", text) is not None
        is_decimal_mark = (mark == ".") == (self.code in ("en", "zh", "ja", "ko"))
        if is_grouped:
            number = int(re.sub(r"\D", "", text))
            ways = self.cardinal(number) + (self.whole(str(number)) if number < 10_000 else [])
        point = self.signs.get("<point>", [])
        if mark in head:  # a version, or an address
            parts = [part for each in text.split(mark) for part in (point, self.whole(each or "0"))]
            return ways or _then(*parts[1:])
        if is_grouped and not is_decimal_mark:
            return ways
        units = int(re.sub(r"\D", "", head) or 0)
        integer = self.cardinal(units)[:3]
        if self.code == "en" and not units:
            integer = ["zero", "", "oh", "nought"]
        decimals = _in_turns(self.digits(tail), self.whole(tail)[:1])
        without_point = _then(integer[:1], self.two_digits(int(tail))) if len(tail) == 2 and point else []
        half = _then(integer[:1], ["and a half"]) if self.code == "en" and tail == "5" and units else []
        return _in_turns(_then(integer, point, decimals), ways, without_point, half)

    def money(self, text: str, unit_follows: bool) -> Ways:
        """In "$25 million" the currency is said with the next word."""
        sign = next(character for character in text if character in _CURRENCIES)
        amount, scale = re.findall(rf"({_NUMBER})(\w*)", text)[0]
        name = [""] if unit_follows else self.signs.get(sign, [])
        if scale:
            return _then(self.number(amount), [*self.units.get(scale.lower(), [])[-1:], scale.lower()], name)
        if unit_follows or not (price := re.fullmatch(r"(.*)[.,](\d\d)", amount)):
            return _then(self.number(amount), name)
        units, cents = int(re.sub(r"\D", "", price[1]) or 0), int(price[2])
        major, minor = _then(self.cardinal(units), name), _then(self.numeral(cents), self.role("cents"))
        if not (units and cents):
            return minor if cents else major
        return _in_turns(
            _then(major, self.role("and"), minor),
            _then(self.cardinal(units)[:2], name[:2], self.numeral(cents)),
            _then(self.number(amount), ["", *name[:1]]),
        )

    def fraction(self, top: int, bottom: int) -> Ways:
        plain = _then(self.cardinal(top)[:1], self.role("over"), self.cardinal(bottom)[:1])
        if self.code in ("zh", "ja"):
            return _then(self.cardinal(bottom), ["分之" if self.code == "zh" else "分の"], self.cardinal(top))
        names = self.ordinal(bottom)[:1]
        if self.code == "en":
            names = {2: ["half"], 4: ["quarter", "fourth"]}.get(bottom, names)
        elif self.code == "de":
            names = ["halb"] if bottom == 2 else [name + "l" for name in names]
        names = [name + "s" * (top > 1 and self.code != "de") for name in names]
        count = ["one", "a", "and a", ""] if (self.code, top) == ("en", 1) else self.cardinal(top)[:2]
        return _in_turns(_then(count, names), plain)

    def time(self, hour: int, minute: int) -> Ways:
        hours = _in_turns(self.cardinal(hour)[:2], self.cardinal(hour - 12)[:1] if hour > 12 else [])
        if not minute:
            return _then(hours, [*self.role("hour"), "hundred"] if self.code == "en" else self.role("hour"))
        if self.code != "en":
            ways = _then(hours, self.role("hour"), self.numeral(minute), self.role("minute"))
            half = _then(["halb"], self.numeral(hour % 12 + 1)) if (self.code, minute) == ("de", 30) else []
            return _in_turns(ways, half)
        distance = min(minute, 60 - minute)
        amount = {15: ["quarter", "a quarter"], 30: ["half"]}.get(distance, self.numeral(distance))
        link, nearest = (["past", "after"], hour) if minute <= 30 else (["to"], hour + 1)
        return _in_turns(
            _then(hours, self.two_digits(minute)), _then(amount, link, self.numeral(nearest % 12 or 12))
        )

    def day(self, day: int, link: Ways) -> Ways:
        """Of a month."""
        is_ordinal = self.code in ("en", "de") or day == 1
        return _then(self.role("day"), self.ordinal(day) if is_ordinal else self.numeral(day), link)

    def date(self, *fields: int) -> Ways:
        """Day and month are tried in both orders, unless the year comes first."""
        is_iso = fields[0] > 99
        first, second, year = fields[::-1] if is_iso else fields
        years = self.whole(f"{year:02}")[:2]
        if self.code in ("zh", "ja"):
            years = self.digits(str(year)) + years
            return _then(years, ["年"], self.numeral(second), ["月"], self.numeral(first), ["日", "号"])
        choices = []
        for day, month in [(first, second), (second, first)][: 1 if is_iso else 2]:
            if 0 < day < 32 and 0 < month <= len(self.months):
                names = [self.months[month - 1], *(self.ordinal(month) if self.code == "de" else [])]
                choices.append(_then(self.day(day, self.role("of")), names, self.role("year"), years))
                if self.code == "en":
                    choices.append(_then(names, self.day(day, [""]), years))
        return _in_turns(*choices, _then(self.numeral(first), self.numeral(second), years))


_reader = functools.cache(_Reader)
