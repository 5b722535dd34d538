"""Lists of tokens, as toolkits save them. `Vocabulary.load` is the way in."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from latticework.errors import FileError

_BLANKS = ("<blk>", "<blank>", "<ctc_blank>", "<pad>", "[pad]", "<eps>")  # the surest first
_NUMBERED = re.compile(r"(.*?)(?<![ \t])[ \t]++(\d+)\s*")
_SCORED = re.compile(r"(.+)\t-?[\d.]+(?:e[-+]?\d+)?\s*")
_DISAMBIGUATION = re.compile(r"#\d+")  # symbols that k2's lists end in, and that are no columns
_MOST_TOKENS = 1 << 21
# GPT-2's printable character for each byte (Radford et al., 2019).
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(256 + at): byte for at, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


def read_tokens(path: Path, blank: int | None, language: str | None) -> tuple[list[str], int]:
    """A token for each column, and the column of the blank."""
    try:
        if path.suffix.lower() == ".json":
            tokens, stated = _hugging_face(path, language)
            blank = stated if blank is None else blank
        elif path.suffix.lower() == ".model":
            tokens = _sentencepiece(path.read_bytes())
        else:
            tokens = _lines(path.read_text("utf-8-sig"))
    except OSError as error:
        raise FileError(path, error.strerror or str(error)) from error
    except UnicodeError as error:
        raise FileError(path, "it is not UTF-8 text") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it has an unknown structure"
        raise FileError(path, f"it is no list of tokens: {cause}") from error
    if not tokens:
        raise FileError(path, "it holds no tokens")
    if blank is None:
        lowered = [token.lower() for token in tokens]
        blank = next((lowered.index(name) for name in _BLANKS if name in lowered), len(tokens))
    return [*tokens, "<blk>"] if blank == len(tokens) else tokens, blank


def _lines(content: str) -> list[str]:
    """`token column` as in Kaldi and k2, `piece score` as in SentencePiece, or a token alone."""
    lines = [line for line in content.split("\n") if line]
    numbered, scored = ([*filter(None, map(form.fullmatch, lines))] for form in (_NUMBERED, _SCORED))
    filled = sum(not line.isspace() for line in lines)
    # SentencePiece's scores are never above 0.
    if len(scored) == filled and not any(float(line[0].rpartition("\t")[2]) > 0 for line in scored):
        return [line[1] for line in scored]
    if 2 * len(numbered) <= filled:
        return [line.strip() or " " for line in lines]
    if stray := next((line for line in lines if line.strip() and not _NUMBERED.fullmatch(line)), None):
        raise ValueError(f"the line {stray[:40]!r} has no column after its token")
    tokens = _in_order((line[1] or " ", int(line[2])) for line in numbered)
    if len(tokens) != len(numbered):
        raise ValueError(f"the numbers of its {len(numbered)} tokens are not the columns from 0 on")
    while tokens and _DISAMBIGUATION.fullmatch(tokens[-1]):
        tokens.pop()
    return tokens


def _in_order(entries: Iterable[tuple[str, int]]) -> list[str]:
    tokens: dict[int, str] = {}
    for token, column in entries:
        if not 0 <= column < _MOST_TOKENS or tokens.setdefault(column, token) != token:
            raise ValueError(f"{token!r} cannot have the column {column}")
    return [tokens.get(column, "<unused>") for column in range(max(tokens, default=-1) + 1)]


def _sentencepiece(content: bytes) -> list[str]:
    """The pieces are field 1 of its ModelProto, and a piece's text is field 1 of that."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    def firsts(message: bytes) -> list[bytes]:
        return [each.data for each in UnknownFieldSet(Empty.FromString(message)) if each.field_number == 1]

    try:
        return [text.decode() for piece in firsts(content) for text in firsts(piece)]
    except (DecodeError, UnicodeError, TypeError):
        raise ValueError("it is not a SentencePiece model") from None


def _hugging_face(path: Path, language: str | None) -> tuple[list[str], int | None]:
    """vocab.json or tokenizer.json. The settings beside it name the blank, and count the model's columns."""
    document = json.loads(path.read_bytes())
    settings, config = (_beside(path, name) for name in ("tokenizer_config.json", "config.json"))
    if isinstance(document, list):
        return [*map(str.__str__, document)], None
    if isinstance(document.get("model"), dict) and "vocab" in document["model"]:
        tokens = _tokenizer(document)
    elif document and all(isinstance(each, dict) for each in document.values()):
        if not (language := language or settings.get("target_lang")):
            raise FileError(path, "it has a vocabulary for each language; name the language")
        tokens, config = _in_order(document[language_code(path, language, document)].items()), {}
    else:
        tokens = _in_order(document.items())
    if len(tokens) > 1 and 0 < (columns := config.get("vocab_size", 0)) < _MOST_TOKENS:
        tokens = (tokens + ["<unused>"] * columns)[:columns]
    pad, delimiter = (_content(settings.get(f"{role}_token")) for role in ("pad", "word_delimiter"))
    blank = config.get("blank_token_id", tokens.index(pad) if pad in tokens else config.get("pad_token_id"))
    return as_written(tokens, delimiter, settings.get("tokenizer_class") or ""), blank


def _beside(path: Path, name: str) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if (file := path.with_name(name)).is_file() else {}


def _content(token: Any) -> Any:
    return token["content"] if isinstance(token, dict) else token


def _tokenizer(document: dict[str, Any]) -> list[str]:
    given = document["model"]["vocab"]
    entries = given.items() if isinstance(given, dict) else [(row[0], at) for at, row in enumerate(given)]
    if '"ByteLevel"' in json.dumps(document.get("decoder")):
        entries = [(_from_bytes(token), column) for token, column in entries]
    if document["model"].get("end_of_word_suffix"):
        raise ValueError("its pieces mark the ends of words, and only marks of their starts are understood")
    added = {each["id"]: each["content"] for each in document.get("added_tokens", ())}
    return _in_order((token, column) for column, token in ({c: t for t, c in entries} | added).items())


def _from_bytes(token: str) -> str:
    if not set(token) <= _BYTES.keys():
        return token
    values = bytes(map(_BYTES.__getitem__, token))
    is_part = len(values) == 1 and not values.isascii()
    return f"<0x{values[0]:02X}>" if is_part else values.decode(errors="replace").replace(" ", "▁")


def as_written(tokens: list[str], delimiter: str | None, tokenizer_class: str) -> list[str]:
    """With "|" between words. A model of phones writes each as a word, as transformers decodes it."""
    mark = "▁" * ("Phoneme" in tokenizer_class)
    is_special = re.compile(r"<.+>|\[.+\]|\|| ").fullmatch
    return ["|" if token == delimiter else token if is_special(token) else mark + token for token in tokens]


def language_code(model: Path | str, tag: str, codes: Iterable[str]) -> str:
    """The one of MMS's codes, such as "deu" or "cmn-script_simplified", that a BCP 47 tag or a code names."""
    import langcodes

    def language(name: str) -> str:
        code = re.split("[-_]", name)[0]
        return langcodes.standardize_tag(code, macro=True) if langcodes.tag_is_valid(code) else code

    codes = list(codes)
    found = [tag] if tag in codes else [code for code in codes if language(code) == language(tag)]
    if len(found) != 1:
        listed = ", ".join((found or codes)[:20]) + ", ..." * (len(found or codes) > 20)
        count = "several vocabularies" if found else "no vocabulary"
        raise FileError(model, f"it has {count} for {tag}; name one of {listed}")
    return found[0]
