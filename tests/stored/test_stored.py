"""Files that each version of each format wrote, from synthetic audio. They must never be made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import latticework as lw

FIRST = Path(__file__).with_name("1")


def test_a_graph():
    vocabulary = lw.Vocabulary(["_", "|", "a", "c", "t", "u"])
    graph = lw.DecodingGraph.load(FIRST / "cat.graph")
    graph.check_model(vocabulary)
    cut = np.log(np.full((6, 6), 0.02) + 0.88 * np.eye(6))[[3, 5, 4]]
    assert lw.GraphDecoder(graph).decode(cut).text == "cat"


@pytest.mark.parametrize("kind", ["hybrid", "conformer"])
def test_a_model_still_hears_what_it_did(kind):
    """A hybrid's folder holds an HMM system too, which makes its first pass."""
    heard = lw.transcribe(FIRST / f"{kind}.flac", FIRST / kind)
    assert heard.text == (FIRST / f"{kind}.txt").read_text("utf-8")
    assert len(heard.words) > 1


def test_a_hybrid_of_the_second_format(tmp_path):
    """It was trained from the first one's GMM system."""
    folder = shutil.copytree(FIRST / "hybrid", tmp_path / "hybrid")
    shutil.copy(FIRST.with_name("2") / "network.bin", folder)
    assert lw.transcribe(FIRST / "hybrid.flac", folder).text == (FIRST / "hybrid.txt").read_text("utf-8")


def test_a_receipt_still_vouches_for_its_result(cli, tmp_path):
    """Another model makes the result again, which it may do only to a file that is known to be ours."""
    results = shutil.copytree(FIRST / "results", tmp_path / "results")
    run = cli("transcribe", FIRST / "hybrid.flac", "--model", FIRST / "conformer", "-o", results)
    assert run.status == 0
    assert (results / "hybrid.txt").read_bytes() != (FIRST / "results" / "hybrid.txt").read_bytes()
