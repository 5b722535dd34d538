import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from toy_speech import write_corpus

import latticework as lw
from latticework.cli import main
from latticework.io.audio import read_audio

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Workers of xdist share one, so that each network's graph is built once.
        root = tmp_path_factory.getbasetemp()
        patch.setenv(
            "LATTICEWORK_CACHE", str((root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "cache")
        )
        yield


@pytest.fixture(scope="session")
def model_name():
    return "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="session")
def model(model_name):
    return lw.load_model(model_name)


@pytest.fixture(scope="session")
def example(model):
    """The bundled recording: its path, its text as written and as spoken, 16 kHz samples and emissions."""
    audio = EXAMPLES / "lighthouse.flac"
    return SimpleNamespace(
        audio=audio,
        text=audio.with_suffix(".txt").read_text(),
        spoken="THE KEEPER CLIMBED THE STAIRS BEFORE DARK FROM THE TOP SHE COULD SEE TWELVE SMALL BOATS "
        "COMING HOME SHE LIT THE LAMP AND WAITED FOR THE STORM",
        samples=read_audio(audio, 16000),
        emissions=model.emissions(audio),
    )


@pytest.fixture(scope="session")
def toy_system(tmp_path_factory):
    """A corpus of under three minutes, and the system that training makes of it with its defaults."""
    root = tmp_path_factory.mktemp("toy")
    write_corpus(root / "corpus", 26)
    model, report = lw.train_hmm(root / "corpus", root / "model")
    assert model.is_adapted
    return SimpleNamespace(corpus=root / "corpus", folder=root / "model", model=model, report=report)


@pytest.fixture(scope="session")
def toy_folder(toy_system):
    return toy_system.folder


@pytest.fixture(scope="module")
def one_thread():
    """Networks this small give a second thread nothing to do but spin."""
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process, and return its `.status`, `.out` and `.err`."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["latticework", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run
