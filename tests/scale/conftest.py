import shutil
import sys
from pathlib import Path

import pytest
from toy_speech import write_corpus

from latticework.train.hmm import train_hmm

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="session")
def toy_root(tmp_path_factory):
    """A speaker-adapted system for the toy language, what it was trained on, and a small corpus."""
    root = tmp_path_factory.mktemp("toy_runs")
    write_corpus(root / "train", 26)
    write_corpus(root / "corpus", 3, voices=(0.95, 1.05), seed=1)
    assert train_hmm(root / "train", root / "model").model.is_adapted
    return root


@pytest.fixture
def toy(toy_root, tmp_path, monkeypatch):
    """Works in a folder with copies of `model` and `corpus`."""
    monkeypatch.chdir(tmp_path)
    for name in ("model", "corpus"):
        shutil.copytree(toy_root / name, name)
    return Path()
