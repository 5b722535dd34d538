"""Against OpenFst: through kaldifst, and against the expected outputs of OpenFst's own tests."""

import numpy as np
import pytest
from fst_helpers import (
    FORMATS,
    SEEDS,
    all_paths,
    assert_equivalent,
    assert_identical,
    assert_same_paths,
    close_to,
    needs_formats,
    random_fst,
)

from latticework import fst
from latticework.fst import Fst

kaldifst = pytest.importorskip("kaldifst")


@pytest.fixture
def peer(tmp_path):
    """Apply a function of kaldifst's, in place or not, to FSTs that travel there and back as files."""
    path = str(tmp_path / "travelling.fst")

    def apply(function, *fsts, **options):
        theirs = []
        for each in fsts:
            each.save(path)
            theirs.append(kaldifst.StdVectorFst.read(path))
        result = function(*theirs, **options)
        (result if hasattr(result, "write") else theirs[0]).write(path)
        return Fst.load(path)

    return apply


def useful(**shape):
    """kaldifst ends the interpreter on some FSTs that have no path."""
    return [a for seed in SEEDS if (a := fst.connect(random_fst(seed, **shape))).num_states]


def size(a):
    return a.num_states, a.num_arcs


def test_files_travel_both_ways(peer, tmp_path):
    named = Fst.from_arcs([(0, 1, "好", "a", -0.1), (1, 1, "<eps>", "b", -np.inf)], {1: 2.5})
    for a in [named, *useful(cyclic=True)[:20]]:
        assert_identical(peer(lambda _: None, a), a)
        assert_identical(peer(kaldifst.StdConstFst, a), a)
        a.save(tmp_path / "ours.fst", "const")
        kaldifst.StdConstFst.read(str(tmp_path / "ours.fst")).write(str(tmp_path / "theirs.fst"))
        assert_identical(Fst.load(tmp_path / "theirs.fst"), a)


def test_text_travels_both_ways(peer):
    for a in useful(cyclic=True)[:20]:
        assert_identical(peer(kaldifst.compile, s=a.to_text(), keep_state_numbering=True), a)
        assert_equivalent(Fst.from_text(kaldifst.compile(a.to_text()).to_str()), a)


def test_compose(peer):
    machines = useful(cyclic=True)
    for a, b in zip(machines, machines[::-1], strict=True):
        ours, theirs = fst.compose(a, b), peer(kaldifst.compose, fst.sort_arcs(a, "output"), fst.sort_arcs(b))
        assert size(ours) == size(theirs)
        assert_equivalent(ours, theirs, length=2)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fst.invert, kaldifst.invert),
        (fst.reverse, kaldifst.reverse),
        (fst.remove_epsilons, kaldifst.rmepsilon),
    ],
)
def test_operations_on_one_fst(peer, ours, theirs):
    for a in useful(cyclic=True):
        assert_equivalent(ours(a), peer(theirs, a), length=2)


@pytest.mark.parametrize("semiring", ["tropical", "log", "probability"])
def test_determinize(peer, semiring):
    for a in useful(acceptor=True):
        theirs = peer(kaldifst.determinize_star, a, use_log=semiring != "tropical")
        assert_same_paths(all_paths(fst.determinize(a, semiring)), all_paths(theirs))


def test_minimize_cyclic_acceptors(peer):
    for a in useful(cyclic=True, acceptor=True):
        arcs = a.arcs.copy()
        arcs["score"] = 0
        a = fst.determinize(Fst(a.offsets, arcs, np.where(a.finals > -np.inf, 0, -np.inf), a.start))
        ours, theirs = fst.minimize(a), peer(kaldifst.minimize, a)
        assert size(ours) == size(theirs)
        assert_equivalent(ours, theirs)


def test_shortest_paths(peer):
    for a in useful(cyclic=True):
        expected = sorted(
            (score for *_, score in all_paths(peer(kaldifst.shortest_path, a, n=5))), reverse=True
        )
        assert [path.score for path in fst.paths(a, 5)] == close_to(expected)


def load(name):
    return Fst.load(FORMATS / "openfst" / f"{name}.fst")


def log_determinize(a):
    return fst.determinize(a, "log")


def keep_best(a):
    return fst.determinize(a, keep_best=True)


@needs_formats
@pytest.mark.parametrize(
    ("folder", "operation", "inputs", "expected"),
    [
        ("compose", fst.compose, "c1 c2", "c3"),
        ("compose", fst.compose, "c4 c5", "c6"),
        ("connect", fst.connect, "c1", "c2"),
        ("determinize", fst.determinize, "d1", "d2"),
        ("determinize", fst.determinize, "d3", "d4"),
        ("determinize", keep_best, "d6", "d7"),
        ("determinize", log_determinize, "delta_test", "delta_test_default"),
        ("minimize", fst.minimize, "m1", "acyclic_min"),
        ("minimize", fst.minimize, "m2", "cyclic_min"),
        ("minimize", fst.minimize, "m3", "weighted_acyclic_min"),
        ("minimize", fst.minimize, "m4", "weighted_cyclic_min"),
        ("minimize", fst.minimize, "m5", "transducer_acyclic_min"),
        ("minimize", fst.minimize, "m6", "transducer_cyclic_min"),
        ("rmepsilon", fst.remove_epsilons, "r1", "r3"),
        ("shortest-path", fst.shortest_path, "sp1", "sp2"),
        ("shortest-path", lambda a: fst.shortest_path(a, 4), "sp1", "sp3"),
        ("shortest-path", lambda a: fst.shortest_path(a, 4), "sp5", "sp7"),
    ],
)
def test_results_equal_openfsts_and_are_no_larger(folder, operation, inputs, expected):
    ours = operation(*(load(f"{folder}/{name}") for name in inputs.split()))
    theirs = load(f"{folder}/{expected}")
    assert_equivalent(ours, theirs, length=5)
    assert ours.num_states <= theirs.num_states
    assert ours.num_arcs <= theirs.num_arcs


@needs_formats
def test_pushing_equals_openfsts():
    a = load("push/p1")
    assert_identical(fst.push(a), load("push/p2"))
    assert_identical(fst.push(a, toward="end"), load("push/p3"))
    assert_identical(fst.push_labels(a), load("push/p4"))
    assert fst.push(load("push/delta_test"), "log").arcs["score"] == close_to(
        load("push/delta_test_1").arcs["score"]
    )


@needs_formats
def test_text_equals_openfsts():
    folder = FORMATS / "openfst"
    named = Fst.load(
        folder / "print/p1.fst", input_symbols=(table := folder / "print/p1.map"), output_symbols=table
    )
    assert named.to_text() == (folder / "print/p1-syms.txt").read_text()
    assert load("print/p2").to_text() == (folder / "print/p2.txt").read_text("utf-8")
    tables = {"input_symbols": folder / "compile/isyms.map", "output_symbols": folder / "compile/osyms.map"}
    assert_identical(
        Fst.load(folder / "compile/fst.txt", **tables), Fst.load(folder / "compile/fst.compiled")
    )


@needs_formats
def test_every_binary_file_loads_as_in_kaldifst(tmp_path):
    files = sorted(FORMATS.glob("openfst/*/*.fst")) + sorted(FORMATS.glob("rustfst/*/*.fst"))
    for path in files:
        ours, head = Fst.load(path), path.read_bytes()[:30]
        if b"standard" in head:
            const = b"const" in head
            theirs = (kaldifst.StdConstFst if const else kaldifst.StdVectorFst).read(str(path))
            (kaldifst.StdVectorFst(theirs) if const else theirs).write(str(tmp_path / "copy.fst"))
            assert_identical(ours, Fst.load(tmp_path / "copy.fst"))
