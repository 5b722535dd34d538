"""The ARPA files of other tools' tests, against KenLM."""

import math
import os
import random
from pathlib import Path

import pytest

import latticework as lw

FORMATS = Path(os.environ.get("LATTICEWORK_DATA", os.devnull)) / "formats"
kenlm = pytest.importorskip("kenlm")


def entries_of(path):
    """{n-gram: (score, back-off weight)}, in log10."""
    entries, order = {}, 0
    for line in path.read_text("utf-8").splitlines():
        order += line.endswith("-grams:")
        if order and line.strip() and line[0] != "\\":
            score, *rest = line.split()
            entries[tuple(rest[:order])] = float(score), float((rest[order:] or [0])[0])
    return entries


def by_definition(entries, ngram):
    if ngram in entries:
        return entries[ngram][0]
    return entries.get(ngram[:-1], (0, 0))[1] + by_definition(entries, ngram[1:])


@pytest.mark.parametrize("path", sorted(FORMATS.rglob("*.arpa")), ids=lambda path: path.name)
def test_scores_follow_the_file_and_equal_kenlms(path, tmp_path):
    lm, entries, rng = lw.NGramLM.load(path), entries_of(path), random.Random(0)
    lm.save(tmp_path / "copy.arpa")
    # KenLM refuses Kaldi's files, for their spaces and their missing suffixes. It takes our copies of them.
    peers = [kenlm.Model(str(each)) for each in (tmp_path / "copy.arpa", path) if each.parent.name != "kaldi"]
    ngrams = list(entries)
    for _ in range(200):
        words = [word for ngram in rng.choices(ngrams, k=3) for word in ngram if word[0] != "<"]
        marked = ("<s>", *words, "</s>")
        expected = sum(
            by_definition(entries, marked[: end + 1][-lm.order :]) for end in range(1, len(marked))
        )
        assert lm.score(words) / math.log(10) == pytest.approx(expected, rel=1e-4)
        for peer in peers:
            assert peer.score(" ".join(words)) == pytest.approx(expected, rel=1e-4)
