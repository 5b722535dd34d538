import shutil
import sys
from pathlib import Path

import pytest
from toy_speech import write_corpus

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="session")
def toy_root(tmp_path_factory, toy_system):
    """A speaker-adapted system for the toy language, what it was trained on, and a small corpus."""
    root = tmp_path_factory.mktemp("toy_runs")
    shutil.copytree(toy_system.corpus, root / "train")
    shutil.copytree(toy_system.folder, root / "model")
    write_corpus(root / "corpus", 3, voices=(0.95, 1.05), seed=1)
    return root


@pytest.fixture
def toy(toy_root, tmp_path, monkeypatch):
    """Works in a folder with copies of `model` and `corpus`."""
    monkeypatch.chdir(tmp_path)
    for name in ("model", "corpus"):
        shutil.copytree(toy_root / name, name)
    return Path()
