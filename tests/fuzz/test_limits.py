"""Small files that unpack to, or claim, far more than any real one."""

import gzip
import struct

import pytest
from tracing import traced_memory

import latticework as lw
from latticework import fst
from latticework._runtime.store import load_arrays
from latticework.io.lexicon import Lexicon

MEGABYTE = 1 << 20
ARPA_HEAD = b"\\data\\\nngram 1=1\nngram 2=%d\n\\1-grams:\n-1 a\n\\2-grams:\n"


def fst_head(kind, states, arcs=0, flags=0):
    strings = b"".join(struct.pack("<i", len(text)) + text for text in (kind, b"standard"))
    return struct.pack("<i", 2125659606) + strings + struct.pack("<iiQqqq", 2, flags, 0, 0, states, arcs)


@pytest.fixture
def bomb(tmp_path):
    def write(head, filler, megabytes=10_000):
        member = gzip.compress(filler * (MEGABYTE // len(filler)))
        (tmp_path / "bomb.gz").write_bytes(gzip.compress(head) + member * megabytes)
        return tmp_path / "bomb.gz"

    return write


@pytest.mark.parametrize(
    ("read", "head", "filler", "cause", "megabytes"),
    [
        (lw.NGramLM.load, b"", b"a", "a line of over 1,000,000", 20),
        (lw.NGramLM.load, ARPA_HEAD % 1, b"-1 a a\n", "promises 1 2-grams, and there are at least", 40),
        (lw.NGramLM.load, ARPA_HEAD % 10**12, b"-1 a a\n", "past the limit", 20),
        (lw.NGramLM.load, ARPA_HEAD % 10**9 + b"-1 a a\n", b"\\end\\\n", "promises 1000000000", 20),
        (lw.NGramLM.train_on_files, b"", b"a", "a line of over 134,217,728", 600),
        (Lexicon.load, b"", b"a B\n", "limit of 5,000,000 lines", 400),
        (lw.read_hotwords, b"", b"\n", "limit of 5,000,000 lines", 100),
        (fst.SymbolTable.load, b"", b"a", "a line of over 10,000", 20),
        (fst.Fst.load, fst_head(b"vector", 3), b"\0", "damaged", 20),
        (fst.Fst.load, fst_head(b"vector", 2**40), b"\0", "at most 134,217,728 states", 20),
        (fst.Fst.load, fst_head(b"vector", 1) + struct.pack("<fq", 0, 2**30), b"\0", "at most .* arcs", 20),
        (fst.Fst.load, fst_head(b"const", 1, 2**40), b"\0", "at most .* arcs", 20),
        (
            fst.Fst.load,
            fst_head(b"vector", 1, flags=1) + struct.pack("<ii", 2125658996, 2**30),
            b"a",
            "damaged",
            20,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_a_gzip_bomb_is_refused_in_little_memory(bomb, read, head, filler, cause, megabytes):
    path = bomb(head, filler)
    with pytest.raises(lw.FileError, match=cause):  # kernels are compiled here, outside the measurement
        read(path)
    with traced_memory() as memory, pytest.raises(lw.FileError):
        read(path)
    assert memory.peak < megabytes * MEGABYTE


def test_a_flood_of_blank_lines_is_passed_over(bomb):
    with pytest.raises(lw.FileError, match=f"line {6 + 50 * MEGABYTE}: the file is cut short"):
        lw.NGramLM.load(bomb(ARPA_HEAD % 1, b"\n", 50))


def test_a_stored_array_cannot_claim_more_than_the_file_holds(tmp_path):
    layout = b'{"a": {"dtype": "<f8", "shape": [1000000000000], "offset": 0}}'
    header = b'{"kind": "thing", "version": 1, "meta": {}, "arrays": %s}' % layout
    (tmp_path / "file").write_bytes(b"LATTICEW" + struct.pack("<q", len(header)) + header)
    with pytest.raises(lw.FileError, match="damaged or cut short"):
        load_arrays(tmp_path / "file", "thing", 1)


def test_a_huge_label_of_a_word_takes_no_room_in_a_graph():
    words = fst.SymbolTable({0: "<eps>", 2**31 - 1: "ab"})
    assert "ab" in lw.compile_graph(lw.Vocabulary("_|ab"), fst.Fst.linear(["ab"], words)).words[:2]


def test_an_endless_word_in_a_model_is_left_out_of_the_search():
    lm = lw.NGramLM.train(["ab ab ab " + "a" * 500_000])
    assert lw.compile_graph(lw.Vocabulary("_|ab"), lm, closed=True).num_states < 100
