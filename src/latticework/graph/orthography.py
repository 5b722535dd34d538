"""How a CTC model's tokens write a grammar's words: both as strings, so that any tokenisation can match."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from latticework.errors import LatticeworkError
from latticework.fst import SymbolTable
from latticework.graph.grammar import SILENT_MOVES
from latticework.graph.sources import Grammar
from latticework.io.lexicon import Lexicon
from latticework.lm.fitting import plain_tokens, some_of, spellable_words
from latticework.text import fold_case, is_unspaced
from latticework.vocabulary import Vocabulary

_FIRST_PHONE = 0x100  # phones stand in the strings as the characters from here on


class Written(NamedTuple):
    """One way to write the word that has this label in G."""

    label: int
    text: str
    score: float = 0.0


class Orthography(NamedTuple):
    tokens: list[str]  # what each token writes, with a space for a mark between words
    words: list[Written]  # for an n-gram model, the rarest first
    is_literal: bool  # the strings are letters, not phones
    is_spaced: bool  # a space must come between words


def orthography_of(vocabulary: Vocabulary, grammar: Grammar, lexicon: Lexicon | None) -> Orthography:
    names = _words_in_use(grammar)
    plain = plain_tokens(vocabulary, names.values())
    tokens, is_literal = _marked(vocabulary, plain.pieces), True
    if lexicon is not None:
        entries = _entries(vocabulary, names, lexicon)
        words = _written(entries, tokens)
        is_literal = 2 * sum(word.text == plain.fold(names[word.label]) for word in words) > len(entries)
        if not is_literal:
            tokens = _marked(vocabulary, _phone_characters(vocabulary))
            words = _written(entries, tokens)
    elif grammar.lm is not None:
        words = [Written(index + 1, text) for text, index in spellable_words(grammar.lm, plain).items()]
    else:
        words = [
            Written(label, text) for label, name in names.items() if (text := plain.spell(plain.fold(name)))
        ]
    if lexicon is not None or grammar.lm is None:
        _report_missing(names, words, "The model cannot spell" if lexicon is None else "The lexicon lacks")
    has_spaces = (vocabulary.starts_word & ~vocabulary.ends_word).any()
    is_chinese = (
        is_unspaced("".join([names.get(word.label, "") for word in words])) and vocabulary.ends_word.any()
    )
    return Orthography(tokens, words, is_literal, has_spaces and not is_chinese)


def merged_columns(vocabulary: Vocabulary, writing: Orthography) -> np.ndarray | None:
    """For a model that writes case or punctuation: the plainest token that writes the same as each.

    A graph reads only those, and so has one arc for "▁the" and "▁The", and one for the space and all marks.
    """
    if not (writing.is_literal and (vocabulary.is_punctuated or vocabulary.is_cased)):
        return None
    pieces, plainest = vocabulary.pieces, dict[str, int]()
    for token in sorted(
        range(len(pieces)), key=lambda token: (len(pieces[token]), not pieces[token].islower())
    ):
        plainest.setdefault(writing.tokens[token], token)
    return np.array(
        [plainest[text] if text else token for token, text in enumerate(writing.tokens)], np.int32
    )


def _words_in_use(grammar: Grammar) -> dict[int, str]:
    lm, names = grammar.lm, grammar.fst.input_symbols or SymbolTable()
    if lm is not None:
        ids = np.argsort(lm.unigrams, kind="stable").tolist()
        return {index + 1: lm.words[index] for index in ids if index not in (lm.bos, lm.eos, lm.unk)}
    labels = np.unique(grammar.fst.arcs["ilabel"]).tolist()
    return {label: names[label] for label in labels if names[label] not in SILENT_MOVES}


def _marked(vocabulary: Vocabulary, pieces: Sequence[str]) -> list[str]:
    """The pieces, with a space before those that are word marks or begin with one. Punctuation is a space."""
    marks = (vocabulary.starts_word & ~vocabulary.ends_word).tolist()
    return [
        " " * (mark or piece.startswith(" ")) + " ".join(filter(None, piece.split(" ")))
        for piece, mark in zip(pieces, marks, strict=True)
    ]


def _phone_characters(vocabulary: Vocabulary) -> list[str]:
    """A character for each distinct piece. Marks for noise, such as <spn>, count as phones."""
    names = [
        piece if vocabulary.starts_word[token] else piece or vocabulary.tokens[token]
        for token, piece in enumerate(vocabulary.pieces)
    ]
    names[vocabulary.blank] = ""
    characters = {name: chr(_FIRST_PHONE + index) for index, name in enumerate(names) if name}
    return [characters.get(name, "") for name in names]


def _entries(
    vocabulary: Vocabulary, names: Mapping[int, str], lexicon: Lexicon
) -> list[tuple[int, list[int], float]]:
    """(label, tokens, score) for each pronunciation of the grammar's words that the model has tokens for."""
    ids = {fold_case(token): index for index, token in enumerate(vocabulary.tokens)}
    ids |= {token: index for index, token in enumerate(vocabulary.tokens)}
    for token in np.flatnonzero(vocabulary.starts_word & [not piece for piece in vocabulary.pieces]).tolist():
        ids.setdefault("|", token)  # a lexicon cannot hold a space
    tokens = {phone: ids.get(phone, ids.get(fold_case(phone), vocabulary.blank)) for phone in lexicon.phones}
    found = [
        (label, each) for label, name in names.items() for each in lexicon.lookup(name) if each.probability
    ]
    entries = [
        (label, spelling, float(np.log(probability)))
        for label, (phones, probability) in found
        if vocabulary.blank not in (spelling := [tokens[phone] for phone in phones])
    ]
    if len(entries) < len(found):
        strangers = sorted(
            {phone for _, each in found for phone in each.phones if tokens[phone] == vocabulary.blank}
        )
        cause = f"the model has no token for {some_of(strangers)}"
        if 2 * len(entries) < len(found):
            raise LatticeworkError(f"the lexicon does not fit the model: {cause}")
        logging.getLogger("latticework").warning(
            "%d pronunciations are left out: %s.", len(found) - len(entries), cause
        )
    return entries


def _written(entries: list[tuple[int, list[int], float]], tokens: list[str]) -> list[Written]:
    words = (
        Written(label, "".join([tokens[i] for i in ids]).strip(" "), score) for label, ids, score in entries
    )
    return [word for word in words if word.text]


def _report_missing(names: Mapping[int, str], words: list[Written], subject: str) -> None:
    labels = {word.label for word in words}
    missing = [name for label, name in reversed(list(names.items())) if label not in labels]
    if not words:
        raise LatticeworkError(f"{subject.lower()} the grammar's words: {some_of(missing)}")
    if missing:
        logging.getLogger("latticework").warning(
            "%s these words, so they are left out with all that needs them: %s.", subject, some_of(missing)
        )
