"""The decoder and its lattices against the enumeration of every path through random graphs."""

import math
from collections import defaultdict

import numpy as np
import pytest

import latticework as lw
from latticework import fst
from latticework.graph.decoding import DecodingGraph
from latticework.graph.topology import BEGINS_WORD, BETWEEN_WORDS, INSIDE_WORD, Topology
from latticework.search.graph import GraphDecoder, stream

WORDS = fst.SymbolTable(["<eps>", "a", "b", "c"])
WEIGHTS = {"acoustic_scale": 0.7, "lm_weight": 1.3, "word_bonus": 0.4}


def topology_of(kind, rng):
    if kind == "ctc":
        return Topology.ctc(lw.Vocabulary(["x", "y", "_"], blank=2))
    stays = rng.uniform(0.2, 0.8, 3)
    columns, roles = [-1, *[0, 1, 2] * 3], [0, *np.arange(3).repeat(3)]
    return Topology("hmm", np.array(columns), np.array(roles), np.log(stays), np.log1p(-stays))


def random_graph(rng, topology):
    """Words of two units between three hubs, with epsilons, silence, and labels that come early or late."""
    columns = 2 if topology.vocabulary else 3

    def unit(role):
        return 1 + 3 * role + int(rng.integers(columns))

    arcs, fresh = [(0, 1, 0, 0), (1, 2, 0, 0), (0, 2, 0, 0), (2, 2, unit(BETWEEN_WORDS), 0)], 3
    for _ in range(6):
        first, second = rng.integers(1, 4, 2).tolist()
        begin, inside, other = unit(BEGINS_WORD), unit(INSIDE_WORD), unit(BEGINS_WORD)
        steps = [
            [(begin, first)],
            [(begin, 0), (inside, first)],
            [(begin, 0), (0, first)],
            [(0, first), (begin, second), (other, 0)],
            [(begin, 0), (other, 0), (inside, first), (0, second)],
        ][rng.integers(5)]
        states = [int(rng.integers(3)), *range(fresh, fresh + len(steps) - 1), int(rng.integers(3))]
        arcs += [(*states[i : i + 2], *step) for i, step in enumerate(steps)]
        fresh += len(steps) - 1
    scored = [(*arc, -rng.exponential()) for arc in arcs]
    return fst.Fst.from_arcs(scored, {1: -0.5, 2: -1.0}, output_symbols=WORDS)


def enumerate_paths(graph, topology, scores):
    """(words, spans, score) for every complete path."""
    scale, weight, bonus = WEIGHTS.values()
    blank = topology.vocabulary.blank if topology.vocabulary else None
    found = []

    def extend(spans, t):
        return [*spans[:-1], (spans[-1][0], t + 1)]

    def walk(t, state, column, sounding, may_stay, words, spans, score):
        if t == len(scores) and graph.finals[state] > -np.inf:
            found.append((" ".join(words), spans, score + weight * graph.finals[state]))
        if t < len(scores) and may_stay:
            if column != blank:
                gain = scale * scores[t, column] + weight * topology.loops[column]
                walk(
                    t + 1,
                    state,
                    column,
                    sounding,
                    True,
                    words,
                    extend(spans, t) if sounding else spans,
                    score + gain,
                )
            if blank is not None:
                walk(t + 1, state, blank, False, True, words, spans, score + scale * scores[t, blank])
        for label, word, arc_score, target in graph.arcs[
            graph.offsets[state] : graph.offsets[state + 1]
        ].tolist():
            said, moved = words + [WORDS[word]] * (word > 0), score + weight * arc_score + bonus * (word > 0)
            read, role = topology.columns[label], topology.roles[label]
            if not label:
                walk(t, target, column, False, False, said, spans, moved)
            elif t < len(scores) and (blank is None or read != column):
                moved += scale * scores[t, read] + weight * topology.exits[read]
                grown = (
                    [*spans, (t, t + 1)]
                    if role == BEGINS_WORD
                    else extend(spans, t)
                    if role == INSIDE_WORD
                    else spans
                )
                walk(t + 1, target, read, role != BETWEEN_WORDS, True, said, grown, moved)

    walk(0, graph.start, blank, False, blank is not None, [], [], 0.0)
    return found


def problem(kind, seed, length=4):
    rng = np.random.default_rng(seed)
    topology = topology_of(kind, rng)
    graph, scores = random_graph(rng, topology), rng.normal(0, 1.5, (length, 3))
    scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True) if kind == "ctc" else 20
    decoder = GraphDecoder(DecodingGraph.from_fst(graph, topology, repeat=False), beam=math.inf, **WEIGHTS)
    return decoder, scores, enumerate_paths(graph, topology, scores)


@pytest.fixture(params=["whole", "swept"])
def sweeps(request, monkeypatch):
    """With a sweep after every frame, tiny inputs go through all that long ones do."""
    if request.param == "swept":
        for name in "_SWEEP_FRAMES", "_SWEEP_LINKS", "_LAG":
            monkeypatch.setattr(stream, name, 1)


@pytest.mark.parametrize("kind", ["ctc", "hmm"])
def test_an_infinite_beam_finds_the_best_path_and_its_word_frames(kind, sweeps):
    for seed in range(25):
        decoder, scores, paths = problem(kind, seed)
        text, spans, score = max(paths, key=lambda path: path[2])
        found = decoder.decode(scores)
        assert (found.text, [(word.start, word.end) for word in found.words]) == (text, spans)
        assert found.score == pytest.approx(score, abs=1e-4)
        assert found.is_complete


@pytest.mark.parametrize("kind", ["ctc", "hmm"])
@pytest.mark.parametrize("summed", [False, True])
def test_the_lattice_holds_every_text_with_its_score(kind, summed, sweeps):
    for seed in range(15):
        decoder, scores, paths = problem(kind, seed)
        expected = defaultdict(lambda: -np.inf)
        for text, _, score in paths:
            expected[text] = (np.logaddexp if summed else max)(expected[text], score)
        lattice = decoder.lattice(scores)
        found = lattice.nbest(10_000, summed)
        assert {each.text: each.score for each in found} == pytest.approx(dict(expected), abs=1e-4)
        assert [each.text for each in lattice.nbest(3, summed)] == sorted(expected, key=expected.get)[:-4:-1]
