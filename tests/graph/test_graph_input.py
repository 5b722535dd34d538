"""Graph files, the command that writes them, and input that is at fault."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from search.search_helpers import LETTERS, spoken

import latticework as lw
from latticework import fst
from latticework.graph import sources
from latticework.graph.topology import Topology


@pytest.fixture(scope="module")
def lm():
    return lw.NGramLM.train(["the cat sat", "the dog ate"])


@pytest.fixture(scope="module")
def graph(lm):
    return lw.compile_graph(LETTERS, lm)


@pytest.fixture
def file(graph, tmp_path):
    graph.save(tmp_path / "graph")
    return tmp_path / "graph"


def test_a_saved_graph_decodes_alike_and_is_mapped(graph, file):
    log_probs, loaded = spoken("THE YAK SAT"), lw.GraphDecoder(file)
    assert loaded.nbest(log_probs, 3) == lw.GraphDecoder(graph).nbest(log_probs, 3)
    assert not loaded.graph.arcs.flags.owndata


def test_a_damaged_file_is_refused(graph, file):
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    in_arcs = whole.index(graph.arcs.tobytes()) + rng.integers(graph.arcs.nbytes, size=20)
    places = [whole.index(b'"words"') + 20, whole.index(b'"start"') + 3, *in_arcs]
    for damaged in [
        whole[:100],
        whole[:-200],
        *(whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in places),
    ]:
        file.write_bytes(damaged)
        with pytest.raises(lw.FileError, match="damaged"):
            lw.DecodingGraph.load(file)


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [("arcs", "target", 10**8), ("arcs", "column", 99), ("arcs", "score", np.nan), ("states", "depth", 0)],
)
def test_a_file_with_a_right_checksum_is_still_validated(graph, file, part, field, value):
    records = getattr(graph, part).copy()
    records[field] = value
    replace(graph, **{part: records}).save(file)
    with pytest.raises(lw.FileError, match="out of range"):
        lw.DecodingGraph.load(file)


def test_a_graph_names_the_model_that_it_needs(file):
    graph = lw.DecodingGraph.load(file)
    model = SimpleNamespace(name="someone/letters", compile_graph=lambda *_: graph)
    lw.compile_graph(model, ["a"]).save(file.with_name("named"))
    with pytest.raises(lw.LatticeworkError, match="another model, someone/letters;"):
        lw.DecodingGraph.load(file.with_name("named")).check_model(lw.Vocabulary(["", "a"]))
    with pytest.raises(lw.LatticeworkError, match="nvidia/parakeet-ctc-0"):
        replace(graph, model="39318e490f4f14b6").check_model(LETTERS)


def test_sentence_marks_on_arcs_are_no_words():
    arcs = "0 1 <s> <s>\n1 2 A A 0.5\n1 2 B B 2\n2 1 <eps> <eps> 1\n2 3 </s> </s> 0.25\n3"
    best = lw.GraphDecoder(lw.compile_graph(LETTERS, fst.Fst.from_text(arcs))).decode(spoken("A"))
    assert (best.text, best.score) == ("A", pytest.approx(-0.75, abs=1e-4))


def test_a_graph_knows_its_model(file):
    graph = lw.DecodingGraph.load(file)
    graph.check_model(LETTERS)
    with pytest.raises(lw.LatticeworkError, match="another model"):
        graph.check_model(lw.Vocabulary(LETTERS.tokens[::-1], blank=-1))
    with pytest.raises(lw.LatticeworkError, match=r"40 columns.*another model"):
        lw.GraphDecoder(graph).decode(np.zeros((5, 40)))


def test_a_model_past_the_size_limit_is_refused(lm, monkeypatch):
    monkeypatch.setattr(sources, "MAX_NGRAMS", 10)
    with pytest.raises(lw.LatticeworkError, match="at most 10; compile a pruned one"):
        lw.compile_graph(LETTERS, lm)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("model", ["go"]), "must be a Vocabulary"),
        ((LETTERS, 5), "list of phrases"),
        ((LETTERS, ["?"]), "no words"),
        ((LETTERS, ["你好"]), "cannot spell"),
        ((LETTERS, ["call 911"]), "nothing is left"),
        ((LETTERS, ["go"], {"go": "G OW"}), "no token for 'OW'"),
        ((LETTERS, ["go"], {"stop": "S T O P"}), "lexicon lacks"),
        ((LETTERS, fst.Fst.linear([1, 2])), "bare numbers"),
        (
            (LETTERS, fst.Fst.from_arcs([(0, 0, "#0", "#0", 1), (0, 1, "go", "go")], [1])),
            "cycle that reads no word",
        ),
        (
            (LETTERS, fst.Fst.linear([1, 5], fst.SymbolTable(["<eps>", "go"]))),
            "label 5, which its table of words lacks",
        ),
    ],
)
def test_faulty_arguments_are_explained(arguments, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        lw.compile_graph(*arguments)


def test_a_model_of_letters_is_explained():
    with pytest.raises(lw.LatticeworkError, match="of letters"):
        lw.compile_graph(LETTERS, lw.NGramLM.train(["the cat"], units="characters"))


def test_a_cycle_that_reads_no_frame_is_explained():
    loop = fst.Fst.from_arcs([(0, 1, 0, "a"), (1, 0, 0, 0)], [1])
    with pytest.raises(lw.LatticeworkError, match="cycle"):
        lw.DecodingGraph.from_fst(loop, Topology.ctc(LETTERS))


def test_a_refused_chunk_changes_nothing(graph):
    stream = lw.GraphDecoder(graph).stream()
    stream.advance(spoken("THE "))
    with pytest.raises(lw.LatticeworkError, match="NaN"):
        stream.advance(np.append(spoken("DOG "), np.full((1, len(LETTERS)), np.nan), axis=0))
    stream.advance(spoken("CAT"))
    assert stream.finish().text == "THE CAT"
    with pytest.raises(lw.LatticeworkError, match="finished"):
        stream.advance(spoken("SAT"))


def test_the_command_compiles_each_kind_of_grammar(cli, model, model_name, example, tmp_path):
    words = example.spoken.lower().split()
    lw.NGramLM.train([" ".join(words[5:])]).save(tmp_path / "lm.arpa")
    (tmp_path / "phrases.txt").write_text("# a word a line\r\n" + "\r\n".join(words), "utf-8-sig")
    fst.Fst.linear(words).save(tmp_path / "G.fst")
    for option, name in ("--lm", "lm.arpa"), ("--phrases", "phrases.txt"), ("--lm", "G.fst"):
        result = cli("graph", "--model", model_name, option, tmp_path / name, "-o", tmp_path / "graph")
        assert (result.status, result.out) == (0, "") and "Spelling its words" in result.err
        assert lw.GraphDecoder(tmp_path / "graph").decode(example.emissions.log_probs).text == example.spoken
    refused = cli("graph", "--lm", tmp_path / "G.fst", "-o", tmp_path / "phrases.txt")
    assert refused.status == 1 and "--overwrite" in refused.err
