import shutil
from xml.etree import ElementTree

import pytest
from fst_helpers import SEEDS, assert_identical, random_fst

from latticework import FileError, LatticeworkError, fst
from latticework.fst import Fst, SymbolTable

TEXT = "0 1 a x 0.5\n1 2 b <eps>\n1 1 好 y -1\n2 2\n"
NAMED = Fst.from_arcs([(0, 1, "a", "x", -0.5), (1, 2, "b", "<eps>"), (1, 1, "好", "y", 1)], {2: -2})


@pytest.mark.parametrize(("name", "format"), [("a.fst", None), ("a.fst.gz", "const"), ("a.txt.gz", None)])
def test_saving_and_loading_lose_nothing(tmp_path, name, format):
    for a in [
        NAMED,
        Fst.from_text(""),
        Fst.linear([]),
        *(random_fst(seed, cyclic=True) for seed in SEEDS[:30]),
    ]:
        a.save(tmp_path / name, format, "log")
        assert_identical(Fst.load(tmp_path / name), a)


@pytest.mark.parametrize(
    "text",
    [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), "\n " + TEXT.replace(" ", "\t").replace("\n", " \n\n")],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "g.fst").write_bytes(text.encode())
    assert_identical(Fst.load(tmp_path / "g.fst"), NAMED)


@pytest.mark.parametrize(
    ("text", "options", "path"),
    [
        ("5 2000000000 a\n2000000000 7 b 2\n7", {}, (("a", "b"), ("a", "b"), -2)),
        ("0 1 a 0.5\n1", {}, (("a",), ("a",), -0.5)),
        ("0 1 1.5 1.5\n1", {}, (("1.5",), ("1.5",), 0)),
        ("0 1 ٣ 10\xa0000\n1", {}, (("٣",), ("10\xa0000",), 0)),
        ("0\t1\ta\t\tx\n1\t\t\t\t2\n", {}, (("a",), ("x",), -2)),
        ("0 1 3 2\n1", {}, ((3,), (2,), 0)),
        ("0 1 3 2\n1", {"acceptor": True}, ((3,), (3,), -2)),
        ("0 1 two 2\n1", {"acceptor": False}, (("two",), (2,), 0)),
        ("0 1 1 0\n1", {"input_symbols": SymbolTable(["<eps>", "a"])}, (("a",), (), 0)),
    ],
)
def test_acceptors_and_transducers_are_told_apart(text, options, path):
    assert fst.paths(Fst.from_text(text, **options)) == [path]


def test_outputs_that_look_like_costs_survive_as_text():
    for more in [], [(0, 1, "a", "x", -1)]:
        a = Fst.from_arcs([(0, 1, "half", "0.5"), *more], [1])
        assert_identical(Fst.from_text(a.to_text()), a)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("0 1 a b\n1 x c d\n", "line 2: 'x' is not the number of a state"),
        ("0 1 a b nan\n", "line 1: 'nan' is not a cost"),
        ("0 1 a b -inf\n", "line 1: '-inf' is not a cost"),
        ("0 1 a b 1\n0 1 a\n", "line 2: expected 'source target input output"),
        ("0 1 a x 1\n1 2 b 0.5\n2\n", "line 2: '0.5' may be a cost or an output"),
        ("0 1 a 0,5\n1\n", "line 1: '0,5' may be a cost or an output"),
        ("0\t1\t1\t1\n1\t2\t3\t\t2\n2\n", "line 2: .* is empty"),
        ("0\t1\t\tx\t2\n1\n", "line 1: .* is empty"),
        ("0\t\t1\t2\t3\n1\n", "line 1: .* is empty"),
        ("0\t1\tnew york\t0.5\n1\n", "line 1: .* has a space"),
        ("0\t1\tten\t10 000\n1\n", "line 1: .* has a space"),
        ("0 1 two 2\n1\n", "may be a cost or an output"),
        ("0 1 1 1\n1 2 -1 1 0\n2\n", "line 2: the label -1 is out of range"),
    ],
)
def test_a_fault_in_text_is_given_with_its_line(tmp_path, text, message):
    (tmp_path / "g.txt").write_text(text)
    with pytest.raises(FileError, match=message):
        Fst.load(tmp_path / "g.txt")


def test_symbol_tables_in_files(tmp_path):
    NAMED.input_symbols.save(tmp_path / "words.txt")
    assert SymbolTable.load(tmp_path / "words.txt") == NAMED.input_symbols
    (tmp_path / "g.txt").write_text("0 1 a\n1 2 z\n2\n")
    with pytest.raises(FileError, match="line 2: the symbol table has no 'z'"):
        Fst.load(tmp_path / "g.txt", input_symbols=tmp_path / "words.txt")
    (tmp_path / "words.txt").write_text("a 1\nb 1\n")
    with pytest.raises(FileError, match="line 2: label 1 already stands for 'a'"):
        SymbolTable.load(tmp_path / "words.txt")


def test_a_table_may_have_blank_lines_repeats_and_white_space_as_a_name(tmp_path):
    (tmp_path / "words.txt").write_text(" a\t 1 \n\u3000\n\n\u3000 7\na 1", "utf-8")
    assert dict(SymbolTable.load(tmp_path / "words.txt")) == {1: "a", 7: "\u3000"}


@pytest.mark.parametrize("line", ["b", "b c 2", "b -2", "b 2147483648", "b 2 c 3"])
def test_a_bad_line_of_a_table_is_named(tmp_path, line):
    (tmp_path / "words.txt").write_text(f"a 1\n\n{line}\nz 9\n")
    with pytest.raises(FileError, match="line 3: expected a name and a label"):
        SymbolTable.load(tmp_path / "words.txt")


def test_a_symbol_with_a_space_needs_the_binary_format(tmp_path):
    spaced = Fst.linear("a b")
    with pytest.raises(LatticeworkError, match="binary"):
        spaced.save(tmp_path / "a.txt")
    spaced.save(tmp_path / "a.fst")
    assert_identical(Fst.load(tmp_path / "a.fst"), spaced)


@pytest.mark.parametrize("format", ["vector", "const"])
def test_a_file_cut_anywhere_is_refused(tmp_path, format):
    NAMED.save(path := tmp_path / "a.fst", format)
    data = path.read_bytes()
    for size in range(4, len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(FileError, match="damaged or cut short"):
            Fst.load(path)


def test_a_file_with_an_arc_to_a_missing_state_is_refused(tmp_path):
    NAMED.save(path := tmp_path / "a.fst", "const")
    path.write_bytes(path.read_bytes()[:-4] + (99).to_bytes(4, "little"))
    with pytest.raises(FileError, match="state 1 leads to state 99, which does not exist"):
        Fst.load(path)


AWKWARD = ['"', "\\N", "&lt;", "<b>"]


def test_dot_source_shows_labels_and_scores(tmp_path):
    NAMED.draw(tmp_path / "a.dot")
    lines = [line.strip() for line in (tmp_path / "a.dot").read_text("utf-8").splitlines()]
    assert {'0 -> 1 [label="a:x/-0.5"];', '1 -> 2 [label="b:ε"];', '0 [label="0", style=bold];'} < set(lines)
    assert '2 [label="2/-2", shape=doublecircle];' in lines


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_notebook_picture_shows_symbols_as_written():
    picture = ElementTree.fromstring(Fst.linear(AWKWARD)._repr_svg_())
    assert set(AWKWARD) < set(picture.itertext())
    assert Fst.linear([1] * 1000)._repr_svg_() is None


def test_without_graphviz_notebooks_show_text_and_drawing_explains(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert NAMED._repr_svg_() is None
    with pytest.raises(LatticeworkError, match="install Graphviz"):
        NAMED.draw(tmp_path / "a.svg")
