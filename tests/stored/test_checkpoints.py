"""Runs that release 0.1 began, with tiny networks, on the recordings beside them. They were then killed."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

import latticework as lw

pytestmark = pytest.mark.slow
FIRST = Path(__file__).with_name("1")


@pytest.fixture
def unfinished(tmp_path, caplog):
    """The corpus and the folder of a run."""
    caplog.set_level(logging.INFO, "latticework")

    def copy(kind, recording):
        (tmp_path / "corpus").mkdir()
        for suffix in (".flac", ".txt"):
            shutil.copy(FIRST / (recording + suffix), tmp_path / "corpus")
        return tmp_path / "corpus", shutil.copytree(FIRST / "unfinished" / kind, tmp_path / "model")

    return copy


def test_an_hmm_system_resumes(unfinished, caplog):
    model, _ = lw.train_hmm(*unfinished("hmm", "hybrid"), stage="mono")
    assert "Resuming after step 2" in caplog.text
    assert lw.transcribe(FIRST / "hybrid.flac", model).text == (FIRST / "hybrid.txt").read_text("utf-8")


def test_a_hybrid_resumes(unfinished, caplog, monkeypatch):
    from latticework.nn import tdnn

    monkeypatch.setattr(tdnn, "_BOTTLENECK", 4)
    monkeypatch.setattr(
        "latticework.train.plain_hybrid.Tdnn", lambda dims, pdfs, *_: tdnn.Tdnn(dims, pdfs, 4, 1)
    )
    model, _ = lw.train_hybrid(*unfinished("hybrid", "hybrid"), FIRST / "hybrid", epochs=4)
    assert "Resuming after step 2 of 4" in caplog.text
    assert np.isfinite(model.emissions(FIRST / "hybrid.flac").log_probs).all()


def test_a_conformer_resumes_to_the_losses_of_that_release(unfinished, caplog, monkeypatch):
    monkeypatch.setattr("latticework.nn.conformer._CHANNELS", 2)
    monkeypatch.setattr("latticework.train.ctc.scratch._SIZES", [(np.inf, 8, 1, 1)])
    history = lw.train_ctc(*unfinished("conformer", "conformer"), epochs=4, device="cpu").history
    assert "Resuming after step 2 of 4" in caplog.text
    assert history.losses == pytest.approx([2.424, 2.071, 2.11, 1.829], rel=0.02)
