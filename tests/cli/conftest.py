from pathlib import Path

import pytest
from tone_model import ToneModel

from latticework.pipeline.transcription import transcriber


@pytest.fixture
def tones(cli, monkeypatch, tmp_path):
    """`transcribe` in an empty folder, with a model that hears tones and has the folder `model`."""
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    Path("model/lexicon.txt").write_text("oak o k\n")

    def run(*arguments):
        return cli("transcribe", *arguments, "--model", "model")

    run.loads = []
    monkeypatch.setattr(transcriber, "load_model", lambda *_, **how: run.loads.append(how) or ToneModel())
    return run
