import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import latticework as lw
from latticework.cli import main
from latticework.io.audio import read_audio

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LATTICEWORK_CACHE", str(tmp_path_factory.mktemp("cache")))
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
