"""The numerator and denominator graphs of lattice-free MMI.

See Povey et al., "Purely sequence-trained neural networks for ASR based on lattice-free MMI" (Interspeech
2016), and Hadian et al., "End-to-end speech recognition using lattice-free MMI" (Interspeech 2018).
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latticework import fst
from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.fst import Fst, SymbolTable
from latticework.graph.compile import read_lexicon
from latticework.graph.lexicon import lexicon_fst
from latticework.io.lexicon import Lexicon
from latticework.lm.ngram import NGramLM
from latticework.lm.scorer import ROOT
from latticework.phones.pronouncer import Pronouncer

_PAUSE_AT_ENDS, _PAUSE_BETWEEN = 0.8, 0.2  # Hadian et al.'s, for the text of the phone model
_MOST_ARCS = 20_000_000


class MmiGraphs(NamedTuple):
    """What `mmi_loss` takes. Phone i has the column 2i for its first frame, and 2i + 1 for any others."""

    numerators: list[Fst]
    denominator: Fst
    phones: tuple[str, ...]

    @property
    def num_columns(self) -> int:
        return 2 * len(self.phones)


def mmi_graphs(
    transcripts: Iterable[str | Sequence[str]],
    lexicon: Lexicon | Mapping[str, Any] | StrPath,
    lm: NGramLM | None = None,
    *,
    silence: str | None = "sil",
    leak: float = 0.0,
) -> MmiGraphs:
    """A numerator for each transcript, and the denominator. A numerator's paths are among the denominator's.

    Args:
        transcripts: strings or lists of words. Any of a word's pronunciations will do.
        lm: an n-gram model whose words are the phones. By default, a bigram of these transcripts.
        silence: a phone that may come before and after each word.
        leak: the probability with which a path of the denominator may jump to any state.
    """
    if isinstance(transcripts, str):
        raise LatticeworkError("the transcripts must be a list of strings, not one string")
    if not 0 <= leak < 1:
        raise LatticeworkError(f"the leak must be at least 0 and under 1, not {leak}")
    if not (listed := read_lexicon(lexicon)):
        raise LatticeworkError("the lexicon has no words")
    split = Pronouncer.of(listed).words
    texts = [split(text) if isinstance(text, str) else list(text) for text in transcripts]
    for item, text in enumerate(texts):
        if missing := [word for word in text if not listed.lookup(word)]:
            raise LatticeworkError(f"the lexicon lacks {missing[0]!r}, a word of transcript {item}")
    if not any(texts):
        raise LatticeworkError("the transcripts have no words")
    names = tuple(dict.fromkeys([*([silence] if silence else []), *listed.phones]))
    phones, words = SymbolTable().extended(names), SymbolTable().extended(w for text in texts for w in text)
    grammar = _without_backoff(_checked(lm, names) if lm else _bigram(texts, listed, silence), names)
    spelling = lexicon_fst(listed, words, phones=phones, silence=silence, disambiguate=False)
    spelling, pdfs = fst.sort_arcs(spelling, "output"), np.arange(2 * len(names)).reshape(-1, 2)

    def numerator(text: list[str]) -> Fst:
        """Each string of phones counts once, with the phone model's score alone."""
        said = fst.remove_epsilons(fst.project(fst.compose(spelling, Fst.linear(text, words)), "input"))
        arcs, finals = said.arcs.copy(), np.where(said.finals > -np.inf, 0, -np.inf)
        arcs["score"] = 0
        said = replace(said, arcs=arcs, finals=finals, input_symbols=None, output_symbols=None)
        return chain_graph(fst.compose(fst.determinize(said), grammar), pdfs)

    return MmiGraphs([*map(numerator, texts)], chain_graph(grammar, pdfs, leak), names)


def chain_graph(units: Fst, pdfs: np.ndarray, leak: float = 0.0, is_excerpt: bool = False) -> Fst:
    """An acceptor of frames from one of `units`. Unit k reads `pdfs[k - 1, 0]` once, then the other at will.

    So a phone can pass in one frame, as a low frame rate needs. An excerpt may begin and end at any frame of
    a path. The leaky HMM is a twin of each self-loop that leads to a hub, from which any state can follow.
    """
    arcs, size = units.arcs, int(pdfs.max()) + 2
    first, rest = (pdfs[arcs["ilabel"] - 1] + 1).T
    # A state is one of `units` with the label of its self-loop. After those come the start and the hub.
    keys, entered = np.unique(arcs["target"].astype(np.int64) * size + rest, return_inverse=True)
    inside, hub = np.arange(len(keys)), len(keys) + 1
    old, loops = np.append(keys // size, units.start), keys % size
    counts = np.diff(units.offsets)[old]
    copied = np.arange(counts.sum()) + (units.offsets[old] - counts.cumsum() + counts).repeat(counts)
    groups: list[tuple] = [
        (np.arange(hub).repeat(counts), entered[copied], first[copied], arcs["score"][copied]),
        (inside, inside, loops, 0.0),
    ]
    if is_excerpt or leak:
        entries = np.unique(entered * size + first)
        groups += [(hub, entries // size, entries % size, 0.0), (hub, inside, loops, 0.0)]
    if leak:
        groups.append((inside, hub, loops, np.log(leak / len(keys))))
    columns = zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
    sources, targets, labels, scores = map(np.concatenate, columns)
    finals = np.append(np.zeros(hub) if is_excerpt else units.finals[old], -np.inf)
    return Fst.from_arrays(sources, targets, labels, labels, scores, finals, hub if is_excerpt else hub - 1)


def timed_numerator(pdfs: np.ndarray, scores: np.ndarray, earliest: np.ndarray, latest: np.ndarray) -> Fst:
    """The paths of an excerpt through phones with `pdfs` [N, 2] and `scores` [N] that keep near an alignment.

    Frame t lies in one of the phones from `earliest[t]` to `latest[t]`. A state is a frame in a phone.
    """
    order = np.arange(len(pdfs))
    frames, phones = np.nonzero((earliest[:, None] <= order) & (order <= latest[:, None]))
    states, numbers = np.arange(1, len(frames) + 1), np.full((len(earliest) + 1, len(pdfs) + 1), -1)
    numbers[0], numbers[frames + 1, phones + 1] = 0, states
    sources = np.stack([numbers[frames, phones], numbers[frames, phones + 1]], axis=1)
    weights = np.outer(scores[phones] * (frames > 0), [1, 0])
    arcs, kinds = np.nonzero(sources >= 0)
    labels, finals = pdfs[phones[arcs], kinds] + 1, np.where(np.append(-1, frames) == frames[-1], 0, -np.inf)
    return Fst.from_arrays(sources[arcs, kinds], states[arcs], labels, labels, weights[arcs, kinds], finals)


def biphone_trigram(phones: np.ndarray, size: int) -> tuple[Fst, np.ndarray, np.ndarray]:
    """The unsmoothed trigram of a ring of `phones` [N], numbered below `size`, with a unit for each biphone.

    Returns its acceptor, each unit's left and own phone [2, U], and the score [N] of each of the phones.
    """
    biphones, units = np.unique(np.roll(phones, 1).astype(np.int64) * size + phones, return_inverse=True)
    steps = np.roll(units, 1) * len(biphones) + units
    steps, taken, counts = np.unique(steps, return_inverse=True, return_counts=True)
    sources, targets = np.divmod(steps, len(biphones))
    scores = np.log(counts / np.bincount(sources, counts)[sources])
    acceptor = Fst.from_arrays(sources, targets, targets + 1, targets + 1, scores, np.zeros(len(biphones)))
    return acceptor, np.stack(np.divmod(biphones, size)), scores[taken]


def _bigram(texts: list[list[str]], lexicon: Lexicon, silence: str | None) -> NGramLM:
    chance, lines = random.Random(0), []
    for text in texts:
        line = [silence] * (chance.random() < _PAUSE_AT_ENDS)
        for left, word in zip(range(len(text) - 1, -1, -1), text, strict=True):
            line += chance.choice(lexicon.lookup(word)).phones
            line += [silence] * (chance.random() < (_PAUSE_BETWEEN if left else _PAUSE_AT_ENDS))
        lines.append(" ".join(filter(None, line)))
    return NGramLM.train(lines, order=2, units="verbatim")


def _checked(lm: object, phones: Sequence[str]) -> NGramLM:
    if not isinstance(lm, NGramLM):
        raise LatticeworkError(f"the phone model must be an NGramLM, not {type(lm).__name__}")
    if 2 * len(unknown := [phone for phone in phones if phone not in lm.ids]) > len(phones):
        raise LatticeworkError(
            f"the phone model lacks most of the lexicon's phones, such as {unknown[-1]}; "
            'train it on phones, with units="verbatim"'
        )
    return lm


def _without_backoff(lm: NGramLM, phones: Sequence[str]) -> Fst:
    """An acceptor with an arc for each phone from each state, since back-off arcs would be epsilons."""
    states, arcs = lm.scorer.states, lm.arcs()
    if len(states) * len(lm.words) > _MOST_ARCS:
        raise LatticeworkError(f"the phone model has {len(states):,} states; prune it, or lower its order")
    scores, targets = np.zeros((len(states), len(lm.words))), np.full((len(states), len(lm.words)), ROOT)
    for _ in range(lm.order):  # each round settles the states of one more order
        scores, targets = (
            scores[states["backoff"]] + states["backoff_score"][:, None],
            targets[states["backoff"]],
        )
        scores[arcs.source, arcs.symbol], targets[arcs.source, arcs.symbol] = arcs.score, arcs.target
    ids = [lm.ids.get(phone, lm.unk) for phone in phones]
    sources, labels = np.indices((len(states), len(ids))).reshape(2, -1)
    columns = sources, targets[:, ids].ravel(), labels + 1, labels + 1, scores[:, ids].ravel()
    return fst.connect(Fst.from_arrays(*columns, scores[:, lm.eos], lm.start))
