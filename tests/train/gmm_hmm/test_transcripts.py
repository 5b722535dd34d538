import pytest

from latticework.io.lexicon import Lexicon
from latticework.train.gmm_hmm.examples import new_pronouncer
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
