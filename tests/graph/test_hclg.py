"""H∘C∘L∘G for random trees, against the enumeration of every way to say every sentence."""

import math
from functools import partial
from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest

import latticework as lw
from latticework.graph.grammar import phrase_grammar
from latticework.graph.hmm import hmm_graph
from latticework.io.lexicon import Lexicon, Pronunciation
from latticework.models.gmm_hmm.model import HmmModel
from latticework.phones.phone_set import LOW_RATE_STATES, SILENCE, STATES, PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer
from latticework.phones.tree import ContextTree

PHONES = PhoneSet("abc")
# Homophones, a prefix, two pronunciations, and "a bc" against "ab c".
LEXICON = Lexicon(
    {
        "a": "a",
        "c": "c",
        "ab": "a b",
        "abb": "a b",
        "bc": ["b c", Pronunciation(("b", "b"), 0.5)],
        "abca": "a b c a",
    }
)
# Each takes four phones or more, so that two do not fit in the frames.
SENTENCES = {"a bc a": -0.1, "ab c a": -0.7, "abb c a": -1.2, "abca": -2.0, "ab ab": -0.4, "c c bc": -0.9}
FRAMES, MOST_PHONES, PAUSE = {STATES: 23, LOW_RATE_STATES: 7}, 7, 0.3


def random_system(rng, states=STATES):
    """Each state of each phone asks one question, about either neighbour or its own position."""
    roots = ~(PHONES.family[:, None] * states + np.arange(states)).astype(np.int32)
    columns = ~roots.min() + 1
    speech = np.arange(2 * states, columns)
    nodes = np.column_stack(
        [rng.integers(0, 3, len(speech)), speech - speech[0], ~speech, ~(speech + len(speech))]
    )
    roots[2:] = ~roots[2:] - speech[0]
    tree = ContextTree(roots, nodes.astype(np.int32), rng.random((len(speech), len(PHONES))) < 0.5)
    system = SimpleNamespace(
        phones=PHONES,
        scored_tree=tree,
        transitions=Transitions.of(rng.uniform(0.2, 0.8, tree.num_pdfs)),
        silence_probability=PAUSE,
        pronouncer=Pronouncer(LEXICON, PHONES, spells=False),
        fingerprint="random",
        acoustic_scale=0.5,
    )
    system.compile_graph = partial(HmmModel.compile_graph, system)
    return system


def readings(system, words):
    """The phones, the index of the word that each belongs to, and the score, of each way to say them."""
    for variants in product(*map(system.pronouncer.pronounce, words)):
        for pauses in product([0, 1], repeat=len(words) + 1):
            said = [(SILENCE, -1)] * pauses[0]
            for index, variant in enumerate(variants):
                said += [(phone, index) for phone in variant.phones] + [(SILENCE, -1)] * pauses[index + 1]
            choices = sum(math.log(PAUSE if pause else 1 - PAUSE) for pause in pauses)
            if len(said) <= MOST_PHONES:
                yield *np.array(said).T, choices + sum(variant.score for variant in variants)


def best_reading(system, scores, words):
    """Its score, and the frames of each word."""
    found, states = [], system.scored_tree.num_states
    for phones, owners, score in readings(system, words):
        padded = np.pad(phones, 1, constant_values=SILENCE)
        columns = system.scored_tree.pdfs(padded[:-2], phones, padded[2:]).ravel()
        stay, leave = (0.1 * each[columns] for each in system.transitions)
        steps = np.full((len(columns), len(columns)), -np.inf)
        np.fill_diagonal(steps, stay)
        np.fill_diagonal(steps[:, 1:], leave[:-1])
        emissions = system.acoustic_scale * scores[:, columns]
        emissions[-1, : -1 if states == STATES else -2] = -np.inf
        if states == LOW_RATE_STATES:  # one frame of the first state, and any number of the second
            firsts, leave = np.arange(0, len(columns), 2), 0 * leave
            steps[steps > -np.inf] = 0
            steps[firsts, firsts], steps[firsts[:-1], firsts[1:]] = -np.inf, 0
        best = lw.viterbi(np.where(np.arange(len(columns)), -np.inf, 0), steps, emissions)
        frames = [np.flatnonzero(owners[best.path // states] == index) for index in range(len(words))]
        found.append((best.score + leave[-1] + score, [(own[0], own[-1] + 1) for own in frames]))
    return max(found)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("states", FRAMES)
def test_each_sentence_gets_its_best_score_and_frames(states, seed):
    rng = np.random.default_rng(seed)
    system = random_system(rng, states)
    pronunciations = {word: system.pronouncer.pronounce(word) for word in LEXICON}
    graph = hmm_graph(system, phrase_grammar(SENTENCES), pronunciations)
    scores = rng.normal(0, 2, (FRAMES[states], system.scored_tree.num_pdfs)).astype(np.float32)
    found = lw.GraphDecoder(graph, beam=math.inf).nbest(scores, 10)
    assert {each.text for each in found} == set(SENTENCES)
    assert all(first.score >= second.score for first, second in pairwise(found))
    for each in found:
        score, frames = best_reading(system, scores, each.text.split())
        assert each.score == pytest.approx(score + SENTENCES[each.text], abs=0.01)
        assert [(word.start, word.end) for word in each.words] == frames


def test_an_n_gram_model_loses_its_rare_unknown_words_with_a_warning(caplog):
    system = random_system(np.random.default_rng(0))
    graph = lw.compile_graph(system, lw.NGramLM.train(["AB C A AB", "C A zebra"]))
    assert "1 of its 4 words" in caplog.text and "zebra" in caplog.text.lower()
    written = {
        graph.words[label].lower() for label in set(graph.arcs["word"]) if 0 < label < len(graph.words)
    }
    assert written == {"ab", "c", "a"}


@pytest.mark.parametrize(
    ("grammar", "lexicon", "message"),
    [
        (["ab zebra"], None, "'zebra'"),
        (lambda: lw.NGramLM.train(["你 好 你 好 a"]), None, "coverage is"),
        (["ab"], {"ab": "a z"}, "not trained with: z"),
        (["ab c"], {"ab": "a b"}, "'c'"),
    ],
)
def test_words_and_phones_that_do_not_fit_are_named(grammar, lexicon, message):
    with pytest.raises(lw.LatticeworkError, match=message):
        lw.compile_graph(
            random_system(np.random.default_rng(0)), grammar() if callable(grammar) else grammar, lexicon
        )


@pytest.mark.parametrize(
    "counting", ["one two three four five six twelve", "eins zwei drei vier fünf sechs zwölf"]
)
def test_digits_are_said_with_the_lexicons_number_words(counting):
    *digits, twelve = counting.split()
    system, lexicon = random_system(np.random.default_rng(0)), dict.fromkeys(digits, "a") | {twelve: "b c"}
    scores = np.random.default_rng(1).normal(size=(FRAMES[STATES], system.scored_tree.num_pdfs))
    number, word = (
        lw.GraphDecoder(lw.compile_graph(system, [each], lexicon)).decode(scores) for each in ("12", twelve)
    )
    assert number.score == pytest.approx(word.score) and set(number.text.split()) == {"12"}
