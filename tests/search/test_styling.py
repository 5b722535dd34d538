"""Every search, with a model that writes case, punctuation, digits and bytes."""

import numpy as np
import pytest
from search.search_helpers import frames

import latticework as lw

WORDS = "the cat cap sat on mat well we met to i phone wi fi new york"
VOCABULARY = lw.Vocabulary(
    [
        *["<unk>", "▁", ".", ",", "?", "-", '▁"', '"', "▁2", "5", "▁3.", "known", "phone", "fi", "Fi", "山"],
        *["▁'", "'", "は", "い", "です", "、", "。"],
        *(f"▁{form}" for word in WORDS.split() for form in (word, word.title())),
        *"abcdefghijklmnopqrstuvwxyz",
        *(f"<0x{byte:02X}>" for byte in range(256)),
    ]
)
SENTENCES = [
    "the cat sat",
    "the cat sat on the mat",
    "we met the well known cat",
    "we met to sat",
    "we met zoë",
]
DOUBT = {"▁Cap": 0.5, "▁Cat": 0.3, "▁cat": 0.1}


def said(*parts):
    tokens = [token for part in parts for token in ([part] if isinstance(part, dict) else part.split())]
    return frames(VOCABULARY, *(item for token in tokens for item in (token, "_")))


def decoder_of(kind, sentences):
    if kind == "phrases":
        return lw.GraphDecoder(lw.compile_graph(VOCABULARY, sentences))
    lm = lw.NGramLM.train(sentences)
    if kind == "beam":
        return lw.BeamDecoder(VOCABULARY, lm, lm_weight=0.3)
    return lw.GraphDecoder(lw.compile_graph(VOCABULARY, lm), lm_weight=0.3)


@pytest.mark.parametrize("case", [str.lower, str.upper])
@pytest.mark.parametrize("kind", ["beam", "graph", "phrases"])
def test_plain_words_help_and_the_models_writing_stays(kind, case):
    decoder = decoder_of(kind, list(map(case, SENTENCES)))
    log_probs = said('▁The ▁"', "c a t", '" ▁sat . ▁We ▁met ▁the ▁well - known', DOUBT, "?")
    best = decoder.decode(log_probs)
    assert best.text == 'The "cat" sat. We met the well-known Cat?'
    assert [(word.start, word.end) for word in best.words[:3]] == [(0, 1), (4, 9), (12, 13)]
    stream = decoder.stream()
    for row in log_probs:
        stream.advance(row[None])
        partial = stream.partial()
    assert partial.text == best.text and stream.finish().words == best.words


@pytest.mark.parametrize("kind", ["beam", "graph", "phrases"])
def test_a_listed_word_may_need_bytes(kind):
    log_probs = said("▁We ▁met ▁ z o <0xC3>", {"<0xA9>": 0.6, "<0xAB>": 0.4}, ".")
    assert decoder_of(kind, SENTENCES).decode(log_probs).text == "We met zoë."


@pytest.mark.parametrize("kind", ["beam", "graph"])
def test_numbers_and_bytes_survive_a_model_that_lacks_them(kind):
    log_probs = said("▁We ▁met", {"▁2": 0.9, "▁to": 0.1}, "5 , ▁3. 5 ▁ <0xC3> <0xA9> .")
    assert decoder_of(kind, SENTENCES).decode(log_probs).text == "We met 25, 3.5 é."


@pytest.mark.parametrize("kind", ["beam", "graph"])
def test_the_texts_of_a_list_differ_in_their_words(kind):
    log_probs = said({"▁The": 0.6, "▁the": 0.4}, DOUBT, {",": 0.5, ".": 0.3, "_": 0.2}, "▁sat .")
    found = decoder_of(kind, SENTENCES).nbest(log_probs, 2)
    assert [each.text for each in found] == ["The Cat, sat.", "The Cap, sat."]


def test_a_stored_graphs_lattice_is_styled(tmp_path):
    lw.compile_graph(VOCABULARY, lw.NGramLM.train(SENTENCES)).save(tmp_path / "graph")
    lattice = lw.GraphDecoder(tmp_path / "graph", lm_weight=0.3).lattice(said("▁The", DOUBT, "▁sat ."))
    assert lattice.best().text == lattice.mbr().text == "The Cat sat."
    assert lattice.oracle("the cap sat").errors == 0


@pytest.mark.parametrize(
    ("hotword", "tokens", "text"),
    [
        ("iPhone", '▁The ▁" i phone " .', 'The "iPhone".'),
        ("IPHONE", "▁I phone", "Iphone"),
        ("Wi-Fi", "▁the ▁wi ▁fi , ▁wi", "the Wi-Fi, wi"),
        ("New York", "▁new ▁cat ▁new ▁york ?", "new cat New York?"),
        ("new york", "▁New ▁York", "New York"),
        ("iPhone", "▁i phone ' s .", "iPhone's."),
        ("iPhone", "▁ l ' i phone", "l'iPhone"),
        ("the Mat", "▁The ▁mat", "The Mat"),
    ],
)
def test_a_hotword_in_mixed_case_is_written_as_it_was_given(hotword, tokens, text):
    stream = lw.BeamDecoder(VOCABULARY, hotwords=[hotword]).stream()
    for row in said(tokens, "▁to ▁on ▁to ▁on"):
        stream.advance(row[None])
        partial = stream.partial()
    assert partial.text == stream.finish().text == f"{text} to on to on"


def test_a_phrase_in_mixed_case_is_written_as_it_was_given():
    assert decoder_of("phrases", ["the iPhone"]).decode(said("▁The ▁I phone .")).text == "The iPhone."


def test_a_japanese_phrase_may_be_said_in_tokens_of_several_kana():
    decoder = decoder_of("phrases", ["はい山です", "はい", "山"])
    log_probs = said(*["は い", {"、": 0.9, "_": 0.1}, "山 です 。"] * 12)
    stream = decoder.stream()
    for row in log_probs:
        stream.advance(row[None])
        partial = stream.partial()
    assert partial.text == stream.finish().text == "はい、山です。" * 12


def test_a_single_quote_is_no_part_of_a_hotword():
    assert (
        lw.BeamDecoder(VOCABULARY, hotwords=["cat"]).decode(said("▁'", "c a", {"p": 0.6, "t": 0.4})).text
        == "'cat"
    )


def test_a_hotword_is_favoured_after_an_elision():
    log_probs = said("▁ l ' c a", {"p": 0.6, "t": 0.4})
    assert lw.BeamDecoder(VOCABULARY, hotwords=["cat"]).decode(log_probs).text == "l'cat"


def test_a_hotword_keeps_its_possessive():
    log_probs = said("▁the ▁cat", {"'": 0.9, "_": 0.1}, {"s": 0.9, "_": 0.1})
    assert lw.BeamDecoder(VOCABULARY, hotwords=["cat"]).decode(log_probs).text == "the cat's"


def test_a_hotword_reaches_further_among_thousands_of_pieces():
    def decoded(pieces):
        vocabulary = lw.Vocabulary(["<unk>", "▁in", "▁en", "quired", *(f"▁x{i}" for i in range(pieces))])
        log_probs = frames(vocabulary, {"▁in": 1, "▁en": np.exp(-7.5)}, "quired")
        return lw.BeamDecoder(vocabulary, hotwords=["enquired"]).decode(log_probs).text

    assert (decoded(1000), decoded(12_000)) == ("inquired", "enquired")


def test_a_chinese_hotword_may_need_bytes():
    log_probs = said("山 <0xE5> <0xB3>", {"<0xB0>": 0.9, "<0xAA>": 0.1}, "<0xE5> <0xB3> <0xAA> 山")
    assert lw.BeamDecoder(VOCABULARY, hotwords=["峪峪山"]).decode(log_probs).text == "山峪峪山"


def test_a_stream_widens_its_search_as_its_decoder_does():
    decoder = decoder_of("phrases", ["the cat", "the cap", "the mat"])
    log_probs = said("▁the", {"▁cat": 1, "▁cap": np.exp(-9), "▁mat": np.exp(-20)})
    stream = decoder.stream()
    for row in log_probs:
        stream.advance(row[None])
    assert [each.text for each in stream.nbest(3)] == ["the cat", "the cap", "the mat"]
    assert stream.nbest(3) == decoder.nbest(log_probs, 3)
