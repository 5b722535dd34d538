import pytest
from toy_speech import write_corpus

from latticework.train.hmm import train_hmm


@pytest.fixture(scope="session")
def toy_folder(tmp_path_factory):
    """A speaker-adapted system for the toy language."""
    root = tmp_path_factory.mktemp("toy_system")
    write_corpus(root / "corpus", 26)
    assert train_hmm(root / "corpus", root / "model")[0].is_adapted
    return root / "model"
