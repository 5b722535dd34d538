import numpy as np
import pytest
from toy_speech import sentence, speak

import latticework as lw


@pytest.fixture
def error_rate():
    """A model's WER on 80 words by a new speaker."""

    def measure(model, voice=1.04):
        random = np.random.default_rng(99)
        said = [sentence(random, 20) for _ in range(4)]
        heard = [lw.transcribe(speak(words, random, voice)[0], model, sample_rate=16000) for words in said]
        return lw.count_errors(map(" ".join, said), [each.text for each in heard]).wer

    return measure
