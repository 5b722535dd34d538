import itertools
import math

import pytest

from latticework import LatticeworkError, NGramLM, fst
from latticework.fst import Fst, SymbolTable
from latticework.graph.grammar import custom_grammar, ngram_grammar, phrase_grammar
from latticework.graph.lexicon import erase_disambiguation, lexicon_fst
from latticework.io.lexicon import Lexicon, Pronunciation

LEXICON = Lexicon(
    {
        "red": "R EH D",
        "read": [Pronunciation(("R", "EH", "D"), 0.25), "R IY D"],
        "i": "AY",
        "ice": "AY S",
        "scream": "S K R IY M",
        "cream": "K R IY M",
        "<noise>": "SIL",
    }
)
SENTENCES = ["i read", "i read", "i read red", "red ice cream", "red ice", "i scream", "ice cream"]


def compiled(grammar, **options):
    both = fst.compose(lexicon_fst(LEXICON, grammar.input_symbols, **options), grammar)
    return erase_disambiguation(fst.minimize(fst.determinize(both)))


def heard(graph, phones):
    """{words: best score} for a string of phones, best first."""
    words = fst.project(fst.compose(Fst.linear(phones.split()), graph), "output")
    return {" ".join(path.output): path.score for path in fst.paths(fst.determinize(words))}


def test_the_model_picks_among_homophones_and_both_stay():
    graph = compiled(ngram_grammar(NGramLM.train(SENTENCES, order=2)))
    assert list(heard(graph, "AY R IY D")) == ["i read"]
    assert list(heard(graph, "R EH D AY S")) == ["red ice", "read ice"]
    assert set(heard(graph, "AY S K R IY M")) == {"ice cream", "i scream"}


@pytest.mark.parametrize(
    ("words", "clash"),
    [
        (["red", "read"], 'after the input "R EH D" it can have written "red" or "read"'),
        (["i", "ice", "scream", "cream"], '"AY S K R IY M" it can have written "i scream" or "ice cream"'),
    ],
)
def test_determinizing_without_disambiguation_names_the_clash(words, clash):
    plain = lexicon_fst(LEXICON, SymbolTable().extended(words), disambiguate=False)
    with pytest.raises(fst.DeterminizationError, match=f"{clash}.*disambiguation symbols"):
        fst.determinize(plain)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_grammar_scores_sentences_as_the_model_does(order):
    lm = NGramLM.train(SENTENCES, order=order)
    grammar = ngram_grammar(lm)
    assert fst.is_deterministic(grammar)
    for words in itertools.product(["i", "read", "ice", "cream"], repeat=3):
        routes = fst.paths(fst.compose(grammar, Fst.linear(words)))
        # The model's own route takes each word at the first state that has it.
        own = min(routes, key=lambda path: [label == "#0" for label in path.input])
        assert own.score == pytest.approx(lm.score(words), abs=1e-4)


def test_optional_silence_and_pronunciation_probabilities():
    graph = compiled(phrase_grammar(["I read."]), silence="SIL", silence_probability=0.2)
    assert heard(graph, "AY R IY D") == pytest.approx({"I read": math.log(0.8**3)})
    assert heard(graph, "SIL AY R EH D SIL") == pytest.approx({"I read": math.log(0.2 * 0.8 * 0.25 * 0.2)})
    assert heard(graph, "AY SIL SIL R IY D") == {}


@pytest.mark.parametrize(("probability", "phones"), [(0, "AY"), (1, "SIL AY SIL")])
def test_silence_that_is_ruled_out_or_required(probability, phones):
    graph = compiled(phrase_grammar(["i"]), silence="SIL", silence_probability=probability)
    assert fst.paths(graph) == [(tuple(phones.split()), ("i",), 0)]


def test_a_word_that_sounds_like_silence():
    graph = compiled(phrase_grammar([["<noise>"], ["i"]], repeat=True), silence="SIL")
    assert set(heard(graph, "SIL AY")) == {"i", "<noise> i"}


def test_phrases_are_closed_and_can_have_scores():
    grammar = phrase_grammar({"ice cream": -1, "ice": -2, "I scream!": -3, "": 0})
    assert [(" ".join(path.output), path.score) for path in fst.paths(grammar)] == [
        ("ice cream", -1),
        ("ice", -2),
        ("I scream", -3),
    ]
    assert heard(compiled(grammar), "AY") == {}


def test_repeated_phrases_that_overlap():
    graph = compiled(phrase_grammar(["ice", "ice cream", "cream", "ice"], repeat=True))
    assert heard(graph, "AY S K R IY M AY S") == {"ice cream ice": 0}


def test_a_custom_grammar_can_be_ambiguous_and_write_other_symbols():
    arcs = [
        (0, 1, "ice", "FOOD", -1),
        (0, 1, "ice", "WEATHER", -2),
        (1, 0, "<eps>", "AND"),
        (0, 1, "red", "<eps>"),
    ]
    graph = compiled(custom_grammar(Fst.from_arcs(arcs, [1])))
    assert heard(graph, "R EH D AY S") == pytest.approx({"AND FOOD": -1, "AND WEATHER": -2})


def test_a_custom_grammar_with_rival_cycles_still_compiles():
    text = "0 1 i\n0 2 i\n1 1 red 1\n2 2 red 2\n1 3 ice\n2 3 cream\n3"
    graph = compiled(custom_grammar(Fst.from_text(text)))
    assert heard(graph, "AY R EH D R EH D K R IY M") == pytest.approx({"i red red cream": -4})


def test_a_grammar_with_kaldis_back_off_symbol():
    graph = compiled(custom_grammar(Fst.from_text("0 1 #0 1.5\n1 2 ice\n2")))
    assert heard(graph, "AY S") == {"ice": -1.5}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: phrase_grammar(["", "?!"]), "no words"),
        (lambda: phrase_grammar("ice"), "not one string"),
        (lambda: custom_grammar(Fst.linear([1])), "bare numbers"),
        (lambda: custom_grammar(Fst.from_text("0 1 ice")), "allows nothing"),
        (lambda: compiled(phrase_grammar(["你好"])), "none of the grammar's words, such as '你', '好'"),
        (lambda: lexicon_fst(LEXICON, silence="SIL", silence_probability=2), "from 0 to 1"),
        (lambda: lexicon_fst(LEXICON, phones=SymbolTable(["<eps>", "R"])), "symbol table has no"),
        (lambda: lexicon_fst(Lexicon({"a": "#1"})), "cannot be a phone"),
    ],
)
def test_a_fault_is_named(call, message):
    with pytest.raises(LatticeworkError, match=message):
        call()
