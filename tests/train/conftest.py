from types import SimpleNamespace

import numpy as np
import pytest
from toy_speech import sentence, speak, write_corpus

import latticework as lw
from latticework.train.hmm import train_hmm


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A corpus of under three minutes, and the system that training makes of it with its defaults."""
    root = tmp_path_factory.mktemp("toy")
    write_corpus(root / "corpus", 26)
    model, report = train_hmm(root / "corpus", root / "model")
    return SimpleNamespace(corpus=root / "corpus", folder=root / "model", model=model, report=report)


@pytest.fixture
def error_rate():
    """A model's WER on 80 words by a voice that it has not heard."""

    def measure(model, voice=1.04):
        random = np.random.default_rng(99)
        said = [sentence(random, 20) for _ in range(4)]
        heard = [lw.transcribe(speak(words, random, voice)[0], model, sample_rate=16000) for words in said]
        return lw.count_errors(map(" ".join, said), [each.text for each in heard]).wer

    return measure
