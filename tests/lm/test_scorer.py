import numpy as np
import pytest

from latticework._kernels.containers import Numbering, pair_keys
from latticework.lm.ngram import NGramLM
from latticework.lm.scorer import Arcs, build_scorer, list_arcs, walk


def random_automaton(rng):
    states, symbols = rng.integers(1, 12), rng.integers(1, 40)
    source, symbol = np.nonzero(rng.random((states, symbols)) < rng.random((states, 1)) ** 2)
    arcs = Arcs(source, symbol, rng.integers(-9, 9, len(source)), rng.integers(0, states, len(source)))
    backoff = [rng.integers(0, max(state, 1)) for state in range(states)]
    return arcs, np.array(backoff), rng.integers(-9, 9, states)


@pytest.mark.parametrize("seed", range(40))
def test_steps_follow_arcs_and_back_offs(seed):
    rng = np.random.default_rng(seed)
    arcs, backoff, backoff_score = random_automaton(rng)
    scorer = build_scorer(arcs, backoff, backoff_score)
    assert sorted(zip(*list_arcs(scorer), strict=True)) == sorted(zip(*arcs, strict=True))

    table = {(source, symbol): (score, target) for source, symbol, score, target in zip(*arcs, strict=True)}
    symbols, state, expected = rng.integers(0, 45, 300).astype(np.int32), len(backoff) - 1, []
    for symbol in symbols:
        total = 0
        while state and (state, symbol) not in table:
            total, state = total + backoff_score[state], backoff[state]
        score, state = table.get((state, symbol), (0, 0))
        expected.append(total + score)
    scores = np.empty(len(symbols), np.float32)
    walk(scorer, len(backoff) - 1, -1, symbols, scores)
    assert scores.tolist() == expected


def test_pairs_are_numbered_by_first_appearance_as_the_table_grows():
    high, low = np.random.default_rng(0).integers(0, 600, (2, 400_000)).astype(np.int32)
    seen = {}
    expected = [seen.setdefault(pair, len(seen)) for pair in zip(high.tolist(), low.tolist(), strict=True)]
    assert Numbering().number(pair_keys(high, low)).tolist() == expected


def test_a_string_scores_as_the_list_of_its_words():
    long = "Donaudampfschifffahrt"
    lm = NGramLM.train([f"a {long} zoë 山", f"{long}s sevenSS eightSSS a"], units="verbatim")
    texts = [
        " ".join(lm.words[3:]),
        f" a\t{long[:-1]}\x1f{long}\u3000山\xa0\n",
        "\0a a\x01 \ud800 </s> <s>",
        "",
    ]
    assert [lm.score(text) for text in texts] == [lm.score(text.split()) for text in texts]
