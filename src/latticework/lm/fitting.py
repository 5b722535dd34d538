"""How a language model's words meet an acoustic model's tokens."""

import functools
import unicodedata

import numpy as np

from latticework.errors import LatticeworkError
from latticework.lm.ngram import NGramLM
from latticework.text import is_han, plain_words
from latticework.vocabulary import Vocabulary

SPACE_WORDS = ("|", "<space>", "▁")
"""What models of letters put after each word."""

_LEAST_COVERAGE = 0.5
_HALF_BREADTH = 5000  # words


def fold(text: str) -> str:
    """The form in which tokens meet the words of language models and hotword lists."""
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


@functools.lru_cache(16)
def plain_pieces(vocabulary: Vocabulary) -> tuple[str, ...]:
    """Each token's piece, folded, with a space for each mark that `plain_words` takes as a break."""
    return tuple(
        "".join(symbol if symbol == "'" or plain_words(symbol) else " " for symbol in fold(piece))
        for piece in vocabulary.pieces
    )


def breadth(lm: NGramLM) -> float:
    """From 0 for a model of a few sentences to 1 for one that knows nearly every word that is said."""
    return len(lm.words) / (len(lm.words) + _HALF_BREADTH)


def spellable_words(lm: NGramLM, vocabulary: Vocabulary) -> dict[str, int]:
    """Folded word -> id, with the rarest first. Of words that differ only in case, the commonest stands."""
    marks = [lm.bos, lm.eos, lm.unk, *(lm.ids[word] for word in SPACE_WORDS if word in lm.ids)]
    order = np.argsort(lm.unigrams, kind="stable")
    order = order[~np.isin(order, marks)]
    alphabet = set("".join(plain_pieces(vocabulary))) - {" "}
    words = fold("\n".join([lm.words[index] for index in order.tolist()])).split("\n")[: len(order)]
    spellable = np.array(list(map(alphabet.issuperset, words)), bool)

    frequencies = np.exp(lm.unigrams[order].astype(np.float64) - lm.unigrams[order].max(initial=-np.inf))
    coverage = frequencies[spellable].sum() / max(frequencies.sum(), 1)
    if coverage < _LEAST_COVERAGE:
        example = f", and not {lm.words[order[~spellable][-1]]!r}" if len(order) else ""
        raise LatticeworkError(
            f"the language model does not fit the acoustic model: its coverage is {coverage:.0%} "
            f"(the tokens spell {spellable.sum():,} of its {len(order):,} words{example})"
        )
    if vocabulary.ends_word.mean() > 0.8 and not is_han("".join(words)):
        raise LatticeworkError(
            "the language model does not fit the acoustic model: its coverage of Chinese characters is 0%"
        )
    return {word: index for word, index, ok in zip(words, order.tolist(), spellable, strict=True) if ok}
