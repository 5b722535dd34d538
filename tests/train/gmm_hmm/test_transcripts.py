import numpy as np
import pytest

import latticework as lw
from latticework.io.lexicon import Lexicon
from latticework.train.data import NO_WORDS, Clip, Report
from latticework.train.gmm_hmm.examples import make_examples, new_pronouncer
from latticework.train.gmm_hmm.transcripts import transcript_lm


@pytest.mark.parametrize(
    ("listed", "text", "expected"),
    [
        ("ma ma: Da da ne'", "Ma:, da Da ne’ (MA) [cough] % Zu.", "ma: da Da ne' ma Zu"),
        ("ma ma: <UNK>", "MA: MA ZU", "MA: MA ZU"),
        ("MA MA: [NOISE]", "Ma: ma zu [noise]", "ma: ma zu [noise]"),
        ("银行 去", "去 银行。", "去 银行"),
    ],
)
def test_the_lm_spells_words_as_the_lexicon_does_unless_that_has_one_case(listed, text, expected):
    pronouncer = new_pronouncer(Lexicon(dict.fromkeys(listed.split(), "a")), [])
    lm = transcript_lm([pronouncer.words(text)], pronouncer)
    assert set(lm.words) - {"<s>", "</s>", "<unk>"} == set(expected.split())


def test_labels_and_notes_are_not_trained_as_words():
    cepstra = lw.mfcc(np.random.default_rng(0).normal(0, 0.1, 16000), 16000)
    texts = {"talk": "ANN: Da (laughs) da [noise]\nMA: da [door slams]", "note": "[door slams]"}
    clips, report = [Clip(name, "", text, cepstra) for name, text in texts.items()], Report()
    [example] = make_examples(clips, new_pronouncer(Lexicon({"da": "d a", "ma:": "m a"}), clips), report)
    assert (example.words, report.skipped) == (["Da", "da", "[noise]", "MA:", "da"], {"note": NO_WORDS})
