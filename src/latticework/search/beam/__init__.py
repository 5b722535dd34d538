"""Prefix beam search with a language model and hotwords."""

import logging
import math
import os
from dataclasses import dataclass, field
from typing import Any

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.lm.fitting import breadth, plain_tokens, some_of
from latticework.lm.ngram import NGramLM
from latticework.search.beam.fusion import compile_fusion, no_fusion
from latticework.search.beam.matcher import compile_matcher, spell_phrases
from latticework.search.beam.pieces import pieces_of
from latticework.search.beam.prefix_search import Rules
from latticework.search.beam.stream import MAX_BEAM, BeamStream, Search
from latticework.search.hotwords import Hotwords, weighted_phrases
from latticework.search.nbest import KeptInput
from latticework.search.options import checked_option, checked_weights, count_word_pieces
from latticework.search.styling import UserSpellings
from latticework.search.words import require_vocabulary
from latticework.transcript import Hypothesis
from latticework.vocabulary import Vocabulary

DEFAULT_BEAM = 16

_PAUSE = 25  # frames, or half a second for a model of letters
_NEVER = 2**31
_FEW_PIECES = 1500


@dataclass(frozen=True, init=False, eq=False)
class BeamDecoder:
    """Finds the text with the highest sum of these natural logs:

    - its CTC probability, over all alignments and tokenisations;
    - `lm_weight` times its score in `lm`, an `NGramLM` or the path of an ARPA file;
    - `word_bonus` for each word (a Chinese character is one);
    - a bonus for each match of one of the `hotwords`, times that phrase's weight.

    `beam` is the most hypotheses kept from frame to frame. It also sets how far behind the best they may
    fall, and with `math.inf` the search is exact while they number at most 16,384. The defaults of the
    weights follow from the vocabulary and the language model. A decoder may be shared between threads.

    Attributes:
        unspellable: the hotwords that the vocabulary cannot write. They are logged and left out.
    """

    vocabulary: Vocabulary
    beam: float
    lm_weight: float
    word_bonus: float
    unspellable: tuple[str, ...]
    _search: Search = field(repr=False)

    def __init__(
        self,
        vocabulary: Vocabulary,
        lm: NGramLM | StrPath | None = None,
        hotwords: Hotwords | None = (),
        beam: float | None = None,
        lm_weight: float | None = None,
        word_bonus: float | None = None,
    ) -> None:
        require_vocabulary(vocabulary)
        beam = checked_option("beam", beam, DEFAULT_BEAM, 1, math.inf)
        phrases = weighted_phrases(hotwords)
        lm = _language_model(lm)
        lm_breadth = None if lm is None else breadth(lm)
        lm_weight, word_bonus = checked_weights(vocabulary, lm_breadth, lm_weight, word_bonus)

        search, unspellable = _build_search(
            vocabulary, lm if lm_weight else None, phrases, beam, lm_weight, word_bonus
        )
        vars(self).update(vocabulary=vocabulary, beam=beam, lm_weight=lm_weight, word_bonus=word_bonus)
        vars(self).update(unspellable=unspellable, _search=search)
        _report_unspellable(unspellable)

    def stream(self) -> BeamStream:
        """Begin a search that takes its emissions in chunks."""
        return BeamStream(self._search, KeptInput())

    def decode(self, log_probs: Any) -> Hypothesis:
        """The best text for `log_probs` [T, V], an array or tensor of log-probabilities or logits."""
        stream = BeamStream(self._search, KeptInput([]))
        stream.advance(log_probs)
        return stream.finish()

    def nbest(self, log_probs: Any, n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first. The first is that of `decode`."""
        stream = BeamStream(self._search, KeptInput([log_probs]))
        stream.advance(log_probs)
        return stream.nbest(n)


def _build_search(
    vocabulary: Vocabulary,
    lm: NGramLM | None,
    phrases: list[tuple[str, float]],
    beam: float,
    lm_weight: float,
    word_bonus: float,
) -> tuple[Search, tuple[str, ...]]:
    """The search, and the hotwords that it leaves out."""
    tokens = plain_tokens(vocabulary, (phrase for phrase, _ in phrases))
    hotwords, unspellable = spell_phrases(phrases, tokens)
    # The widths grow slowly with the beam. The narrower one is all that keeps a hotword's bonus from forcing
    # in a word that was not said, and it yields a little to a heavy weight.
    width = 6 * beam**0.25
    token_width = width / 2 + math.log10(max([1, *hotwords.values()]))
    # A model with thousands of pieces spreads its doubt over them, so the right one lies further behind.
    token_width += math.log(max(count_word_pieces(vocabulary) / _FEW_PIECES, 1))
    fusion = no_fusion(vocabulary) if lm is None else compile_fusion(lm, vocabulary, lm_weight)
    matcher = compile_matcher(hotwords, tokens, fusion.weight, width)
    pause = _NEVER if lm is None else _PAUSE
    rules = Rules(pieces_of(vocabulary), fusion, matcher, vocabulary.blank, word_bonus, pause)
    spellings = UserSpellings(phrase for phrase, weight in phrases if weight >= 0 and vocabulary.is_cased)
    return Search(vocabulary, rules, spellings, int(min(beam, MAX_BEAM)), width, token_width), unspellable


def _language_model(lm: object) -> NGramLM | None:
    if isinstance(lm, str | os.PathLike):
        return NGramLM.load(lm)
    if lm is not None and not isinstance(lm, NGramLM):
        raise LatticeworkError(f"lm must be an NGramLM or the path of an ARPA file, not {type(lm).__name__}")
    return lm


def _report_unspellable(phrases: tuple[str, ...]) -> None:
    if phrases:
        logging.getLogger("latticework").warning(
            "These hotwords are left out, as the model cannot spell them (write numbers in words): %s",
            some_of(phrases),
        )
