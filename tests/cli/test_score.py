import json
import random

import jiwer
import pytest

import latticework as lw


@pytest.fixture
def score(cli, tmp_path):
    def run(reference, hypothesis, *options):
        (tmp_path / "ref").write_text(reference, "utf-8")
        (tmp_path / "hyp").write_text(hypothesis, "utf-8")
        return cli("score", tmp_path / "ref", tmp_path / "hyp", *options)

    return run


def test_rates_agree_with_jiwer():
    rng = random.Random(0)
    references, hypotheses = (
        [" ".join(rng.choices(["a", "bb", "abc", "d"], k=rng.randint(1, 200))) for _ in range(30)]
        for _ in "rh"
    )
    errors = lw.count_errors(references, hypotheses)
    assert errors.wer == pytest.approx(jiwer.wer(references, hypotheses))
    assert errors.cer == pytest.approx(jiwer.cer(references, hypotheses))


def test_each_kind_of_error_is_counted_and_shown(score):
    texts = "u1 the cat sat on the mat\nu2 good day\n", "u2 good day sir\nu1 the bat sat on mat\n"
    totals = json.loads(score(*texts, "--json").out)
    assert [totals[key] for key in ("substitutions", "insertions", "deletions", "wer")] == [1, 1, 1, 3 / 8]
    assert score(*texts).out.splitlines()[:2] == [
        "u1: the [cat → bat] sat on [the → ∅] mat",
        "u2: good day [∅ → sir]",
    ]


def test_case_punctuation_and_curly_quotes_count_only_on_request(score):
    texts = "\ufeffu1 “It’s late,” she said.\r\n\r\n", "u1 IT'S LATE SHE said"
    assert json.loads(score(*texts, "--json").out)["wer"] == 0
    assert json.loads(score(*texts, "--json", "--exact").out)["wer"] == 1


def test_chinese_is_scored_by_character_however_it_is_spaced(score):
    totals = json.loads(score("u1 今天 天气 很好。", "u1 今天天汽很好", "--json").out)
    assert totals["cer"] == totals["wer"] == pytest.approx(1 / 6)


def test_a_first_word_is_not_taken_for_an_id(score):
    assert json.loads(score("the cat sat down", "the bat sat down", "--json").out)["wer"] == 1 / 4
    assert json.loads(score("a one\nb two", "b two\na won", "--json").out)["wer"] == 1 / 2
    assert json.loads(score("a one\nb two", "a won\nb two", "--json", "--no-ids").out)["wer"] == 1 / 4


def test_a_missing_hypothesis_counts_as_deleted(score):
    result = score("u1 a b\nu2 c d e", "u1 a b\nu9 z", "--json")
    assert json.loads(result.out)["deletions"] == 3
    assert "u2" in result.err and "u9" in result.err


@pytest.mark.parametrize(
    ("reference", "hypothesis", "cause"),
    [("u1 a", "v1 a", "none of its ids"), ("u1 a\nu1 b", "u1 a", "line 2: the id u1"), ("", "a", "no words")],
)
def test_nothing_to_score(score, reference, hypothesis, cause):
    result = score(reference, hypothesis)
    assert result.status == 1
    assert cause in result.err
