"""The part of a CTC graph that spells OOV words: those that the n-gram model lacks."""

import numpy as np

from latticework.fst import Fst
from latticework.fst.arrays import make_arcs
from latticework.fst.structure import add_arcs, keep_arcs
from latticework.graph.characters import character_labels
from latticework.graph.orthography import Orthography
from latticework.lm.scorer import ROOT
from latticework.lm.spelling import SpellingModel, spelling_strictness
from latticework.lm.trie import BOUNDARY, code_points
from latticework.text import is_unspaced

STAND_IN = "\x01"
"""How the unknown word is written until the speller takes its place."""

# Each state of the speller gets an arc for nearly every token, so a larger vocabulary gets fewer states.
_MOST_ARCS = 300_000


def with_speller(graph: Fst, writing: Orthography, breadth: float) -> Fst:
    """Replace the arcs that read `STAND_IN`, which all have one target, by a model of spellings."""
    is_stand_in = graph.arcs["ilabel"] == character_labels([STAND_IN], is_spaced=False)[1][0]
    places = np.flatnonzero(is_stand_in).astype(np.int32)
    entrances, stand_ins = graph.offsets.searchsorted(places, "right") - 1, graph.arcs[places]
    opening, sources, arcs, stops = _speller(writing, spelling_strictness(breadth))
    opening["target"] += graph.num_states
    arcs["target"] += graph.num_states

    entering = np.tile(opening, len(stand_ins))
    entering["olabel"] = stand_ins["olabel"].repeat(len(opening))
    entering["score"] += stand_ins["score"].repeat(len(opening))
    states = graph.num_states + np.arange(len(stops))
    leaving = make_arcs(0, 0, stops, np.full(len(stops), stand_ins["target"][0]))
    sources = np.concatenate([entrances.repeat(len(opening)), states[sources], states], dtype=np.int32)
    finals = np.append(graph.finals, np.full(len(stops), -np.inf, np.float32))
    known = keep_arcs(graph, ~is_stand_in)
    return add_arcs(known, sources, np.concatenate([entering, arcs, leaving]), finals, graph.start)


def _speller(
    writing: Orthography, strictness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The arcs that begin a word, the sources and arcs that go on with it, and each state's score to end it.

    The last state follows a Chinese character. That is a word, unless a token writes more with it.
    """
    characters = sorted(set("".join(writing.tokens)) - {" "})
    alphabet, is_chinese = (
        code_points("".join(characters)),
        np.array(list(map(is_unspaced, characters)), bool),
    )
    model = SpellingModel([word.text for word in writing.words], np.union1d(alphabet, [BOUNDARY]))
    letters, inner = (
        alphabet[~is_chinese],
        code_points("".join(t[1:] for t in writing.tokens if is_unspaced(t))),
    )
    inner = np.intersect1d(inner, alphabet[is_chinese])
    # The model numbers its states by the length of their history, so the first are those to keep.
    size = min(len(model.backoff), max(_MOST_ARCS // len(writing.tokens), model.start + 1))

    def read(states: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        scores, targets = model.read(states, symbols)
        while (is_deep := targets >= size).any():
            targets[is_deep] = model.backoff[targets[is_deep]]
        targets[np.isin(symbols, alphabet[is_chinese])] = size
        return make_arcs(2 * symbols, 0, strictness * scores, targets)

    opening = read(np.full(len(alphabet), model.start), alphabet)
    opening["ilabel"] += 1
    histories = np.arange(size).repeat(len(letters))
    arcs = np.append(read(histories, np.tile(letters, size)), read(np.full(len(inner), ROOT), inner))
    stops = read(np.append(np.arange(size), ROOT), np.full(size + 1, BOUNDARY))["score"]
    return opening, np.append(histories, np.full(len(inner), size)), arcs, stops
