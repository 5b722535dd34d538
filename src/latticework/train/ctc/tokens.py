"""From the words of transcripts to a vocabulary of characters, and to labels."""

from collections.abc import Iterable, Sequence

from latticework.text import join_words
from latticework.train.ctc.corpus import Example
from latticework.vocabulary import Vocabulary

BLANK, SPACE = "<pad>", "|"  # as transformers names them


def character_vocabulary(examples: Iterable[Example]) -> Vocabulary:
    characters = {character for example in examples for word in example.words for character in word}
    return Vocabulary([BLANK, SPACE, *sorted(characters)])


def spell(words: Sequence[str]) -> str:
    """One character for each token. Two Chinese characters need no mark between them."""
    return join_words(words).replace(" ", SPACE)
