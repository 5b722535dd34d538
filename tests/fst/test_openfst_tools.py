"""OpenFst's own programs read what we write, and we read what they write."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from fst_helpers import FORMATS, assert_identical, needs_formats, random_fst

import latticework as lw
from latticework import fst
from latticework.fst import Fst
from latticework.graph.grammar import ngram_grammar

pytestmark = pytest.mark.skipif(not shutil.which("fstcompile"), reason="needs OpenFst's tools")


def tool(*words):
    return subprocess.check_output(list(map(str, words)), text=True, encoding="utf-8")


@pytest.fixture
def grammar():
    return ngram_grammar(lw.NGramLM.train(["the café shut", "好 the end"]))


@pytest.mark.parametrize("semiring", ["tropical", "log"])
@pytest.mark.parametrize("format", ["vector", "const"])
def test_binary_files(tmp_path, grammar, format, semiring):
    ours, theirs = tmp_path / "ours.fst", tmp_path / "theirs.fst"
    for a in grammar, random_fst(4, cyclic=True):
        a.save(ours, format, semiring)
        facts = dict(line.rsplit(None, 1) for line in tool("fstinfo", ours).splitlines())
        assert (facts["fst type"], int(facts["# of arcs"])) == (format, a.num_arcs)
        assert facts["arc type"] == {"tropical": "standard", "log": "log"}[semiring]
        for options in ["--fst_type=vector"], ["--fst_type=const", "--fst_align"]:
            tool("fstconvert", *options, ours, theirs)
            assert_identical(Fst.load(theirs), a)


def test_text_and_symbol_tables(tmp_path, grammar):
    text, words, binary = tmp_path / "G.txt", tmp_path / "words.txt", tmp_path / "G.fst"
    grammar.save(text)
    grammar.input_symbols.save(words)
    tool("fstcompile", f"--isymbols={words}", f"--osymbols={words}", "--keep_state_numbering", text, binary)
    assert_identical(Fst.load(binary, input_symbols=words, output_symbols=words), grammar)
    assert_identical(
        Fst.from_text(tool("fstprint", binary)), replace(grammar, input_symbols=None, output_symbols=None)
    )


def test_costs_of_every_size_keep_their_bits(tmp_path):
    rng = np.random.default_rng(0)
    scores = np.append(
        rng.normal(size=3000) * 10.0 ** rng.integers(-36, 29, 3000), [0, 1, -100, 0.1, -np.inf]
    )
    a = Fst.from_arrays(np.zeros(len(scores), int), np.ones(len(scores), int), 1, 2, scores, [-np.inf, 1e6])
    a.save(tmp_path / "a.txt")
    tool("fstcompile", tmp_path / "a.txt", tmp_path / "a.fst")
    for name in "a.txt", "a.fst":
        assert_identical(Fst.load(tmp_path / name), a)


@needs_formats
def test_published_files_hold_what_openfst_reads_in_them(tmp_path):
    for path in [*FORMATS.glob("openfst/*/*.fst"), *FORMATS.glob("rustfst/*/*.fst")]:
        Fst.load(path).save(
            tmp_path / "ours.fst", semiring="log" if b"log" in path.read_bytes()[:30] else "tropical"
        )
        assert tool("fstprint", tmp_path / "ours.fst") == tool("fstprint", path), path
    lexicon = FORMATS / "mfa/dictionaries/expected/lexicon.text.fst"
    inputs, outputs = lexicon.with_name("phones.txt"), lexicon.with_name("words.txt")
    tool(
        "fstcompile",
        f"--isymbols={inputs}",
        f"--osymbols={outputs}",
        "--keep_state_numbering",
        lexicon,
        tmp_path / "L.fst",
    )
    assert_identical(
        *(
            Fst.load(each, input_symbols=inputs, output_symbols=outputs)
            for each in (lexicon, tmp_path / "L.fst")
        )
    )
    for path in FORMATS.glob("openfst/*/*.map"):
        assert len(fst.SymbolTable.load(path)) == len(
            {line.split()[1] for line in path.read_text().splitlines()}
        )
