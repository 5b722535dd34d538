import random

import jiwer
import pytest

import latticework as lw


def test_rates_agree_with_jiwer():
    rng = random.Random(0)
    references, hypotheses = (
        [" ".join(rng.choices(["a", "bb", "abc", "d"], k=rng.randint(1, 200))) for _ in range(30)]
        for _ in "rh"
    )
    errors = lw.count_errors(references, hypotheses)
    assert errors.wer == pytest.approx(jiwer.wer(references, hypotheses))
    assert errors.cer == pytest.approx(jiwer.cer(references, hypotheses))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("so [door slams] we <unk> left {breath} (laughs).", "so we left"),
        (">> ♪ la ♪ → la • # 🙂 | ~", "la la"),
        ("ANN: Ready?\nSpeaker 2: Yes.", "ready yes"),
        ("Verdict: Guilty.", "verdict guilty"),
        ("he left (for good) today", "he left for good today"),
        ("1,250,000 or 10\u202f000 or 1,250.50", "1250000 or 10000 or 1250.50"),
        ("−2, 3-4 and 5 %", "-2 3 4 and 5%"),
        ("GROSSE STRAẞE", "große Straße"),
        ("IŞIK İÇİN", "ışık için"),
        ("I saw İzmir", "i saw izmir"),
        ("ΟΔΟΣ", "οδός"),
        ("cafe\u0301 left\u200e", "CAFÉ left"),
        ("とても いい", "とてもいい"),
    ],
)
def test_the_same_words(one, other):
    assert lw.count_errors(one, other).wer == lw.count_errors(other, one).wer == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("-2", "2"),
        ("3.5", "35"),
        ("3,5", "35"),
        (".5", "5"),
        ("0,125", "125"),
        ("9:30", "930"),
        ("sınır", "sinir"),
    ],
)
def test_one_word_that_differs(one, other):
    assert (lw.count_errors(one, other).words, lw.count_errors(one, other).substitutions) == (1, 1)


def test_the_language_settles_what_the_texts_cannot():
    assert [lw.count_errors("1.250", "1250", language=tag).wer for tag in ("de-AT", "en")] == [0, 1]
    assert [lw.count_errors("SINIR", "sinir", language=tag).wer for tag in ("", "tr")] == [0, 1]
    with pytest.raises(lw.LatticeworkError, match="a tag such as"):
        lw.count_errors("a", "a", language="German")


def test_normalising_is_whispers():
    assert (
        lw.count_errors(
            "Mr. Grey's colour cost $25, um", "mister gray is color cost 25 dollars", normalize=True
        ).wer
        == 0
    )
    assert lw.count_errors("Um 5 Uhr!", "um fünf uhr", normalize=True, language="de").wer == 1 / 3
    assert lw.count_errors("天气，很好。", "天汽很好", normalize=True, language="zh").cer == 1 / 4


@pytest.mark.parametrize(
    ("reference", "hypothesis", "is_same"),
    [
        ("so %HESITATION we ++BREATH++ left !SIL", "<|en|> so we left", True),
        ("00:01:02 so (0.5) we (00:01:09) left", "so we left", True),
        ("да (смех) нет (door slams) sim (risos)", "да нет sim", True),
        ("(slow music plays in the next room) Hello", "hello", True),
        ("12 500 and 1,00,000 and １，０００", "12500 and 100000 and 1000", True),
        ("rooms 12 500", "rooms 12, 500", True),
        ("–2 or －3", "-2 or -3", True),
        ("–2", "2", False),
        ("气温-5度", "气温5度", False),
        ("٣٫٥", "٣ ٥", False),
        ("9：30", "9 30", False),
    ],
)
def test_marks_and_numbers_as_other_people_write_them(reference, hypothesis, is_same):
    assert (lw.count_errors(reference, hypothesis).wer == 0) == is_same
