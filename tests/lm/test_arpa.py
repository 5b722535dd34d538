import gzip
import math
import random

import pytest

import latticework as lw

LN_10 = math.log(10)
ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-0.7\tcafé\t-0.25
-0.9\tb\t-0.125

\\2-grams:
-0.3\t<s> café\t-0.1
-0.4\tcafé b
-0.2\tb </s>

\\3-grams:
-0.05\t<s> café b

\\end\\
"""
PROSE = "The data begins at\n\\data\\\nngram 1=nr\n\\1-grams:\np_1 wd_1\nand ends at\n\\end\\\n\n"


def log10(lm, sentence):
    return lm.score(sentence.split()) / LN_10


def test_scores_follow_back_off(load):
    lm = load(ARPA)
    assert (lm.order, lm.words) == (3, ["<unk>", "<s>", "</s>", "café", "b"])
    assert lm.unigrams[lm.ids["b"]] == pytest.approx(-0.9 * LN_10)
    assert log10(lm, "café b") == pytest.approx(-0.3 - 0.05 - 0.2)
    assert log10(lm, "b café") == pytest.approx(-0.5 - 0.9 - 0.125 - 0.7 - 0.25 - 1)
    assert log10(lm, "café other") == pytest.approx(-0.3 - 0.1 - 0.25 - 2 - 1)
    assert log10(lm, "") == pytest.approx(-0.5 - 1)


def test_only_histories_that_matter_have_states(load):
    lm = load(ARPA)
    assert len(lm.scorer.states) == len(["", "<s>", "café", "b", "<s> café"])
    assert len(lm.arcs().source) == 5 + 3 + 1


@pytest.mark.parametrize(
    "content",
    [
        PROSE + ARPA,
        "\ufeff" + ARPA.replace("\n", "\r\n"),
        ARPA.replace("\n", "\r"),
        ARPA.replace("\t", "  ").replace("\n", " \n\n"),
        ARPA.replace("ngram 2=", "ngram  2 =   "),
        ARPA.replace("-0.05", "-5E-2").replace("-0.7", "-.07e+1").replace("-0.3", "-0.3" + "0" * 30),
        ARPA.replace("<unk>", "<UNK>").replace("s>", "S>"),
        ARPA.replace("3=1", "3=1\nngram 4=0"),
        ARPA.replace("3=1", "3=1\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
        ARPA.replace("2=3", "2=4").replace("b </s>", "b </s>\n-3 café b"),
        ARPA.rstrip(),
        ARPA.replace("\\2-grams", "\x01\\2-grams") + "\x1a",
        ARPA + "A note after the end.\n",
    ],
)
def test_files_as_tools_and_editors_save_them(load, content):
    clean, lm = load(ARPA, "clean.arpa"), load(content)
    for sentence in ["café b", "b café", "café other"]:
        assert log10(lm, sentence) == pytest.approx(log10(clean, sentence))


def test_gzip_and_other_encodings(load):
    expected = load(ARPA).fingerprint
    assert load(gzip.compress(ARPA.encode()), "model.arpa.gz").fingerprint == expected
    assert load(ARPA.encode("latin-1"), encoding="latin-1").fingerprint == expected
    with pytest.raises(lw.FileError, match="--encoding"):
        load(ARPA.encode("latin-1"))


def test_missing_marks_and_back_off_fields(load):
    lm = load("\\data\\\nngram 1=2\nngram 2=1\n\\1-grams:\n-1 a\n-inf b\n\\2-grams:\n-0.5 a a\n\\end\\\n")
    assert log10(lm, "a a") == pytest.approx(-1.5)
    assert log10(lm, "other") == pytest.approx(-100)
    assert -math.inf < log10(lm, "b") < -100


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("-0.4\t", "-0,4\t", 15, "must begin with its log probability"),
        ("-0.4\t", "nan\t", 15, "must begin with its log probability"),
        ("-0.4\t", "0.4\t", 15, "cannot be above 0"),
        ("\tcafé b\n", "\tcafé\n", 15, "too few words"),
        ("\tcafé b\n", "\tcafé c\n", 15, "not among the 1-grams"),
        ("\tcafé b\n", "\tcafé b b\n", 15, "only a back-off weight"),
        ("2=3", "2=999999999", 18, "promises 999999999 2-grams, and there are 3"),
        ("2=3", "2=2", 18, "promises 2 2-grams"),
        ("\\3-grams", "\\4-grams", 18, r"expected \\3-grams:"),
        ("ngram 3", "ngram 7", 6, "orders must run"),
    ],
)
def test_faults_name_their_line(load, old, new, line, cause):
    with pytest.raises(lw.FileError, match=cause) as error:
        load(ARPA.replace(old, new))
    assert error.value.line == line
    assert "cut short" not in str(error.value)


def test_a_file_cut_anywhere_is_an_error_with_its_last_line(load):
    for size in range(ARPA.index("ngram 2"), len(ARPA) - 1):
        with pytest.raises(lw.FileError, match="cut short") as error:
            load(ARPA[:size])
        assert error.value.line == len(ARPA[:size].splitlines())


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"", "a.arpa", "not an ARPA file"),
        (ARPA.replace("2=3", "2=9999999999").encode(), "a.arpa", "past the limit"),
        (b"Some notes.\n", "a.arpa", "not an ARPA file"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0", "a.bin", "KenLM binary"),
        (gzip.compress(ARPA.encode())[:-20], "a.arpa.gz", "ended before"),
    ],
)
def test_other_files_are_named_for_what_they_are(load, content, name, cause):
    with pytest.raises(lw.FileError, match=cause):
        load(content, name)


def random_model(rng):
    """N-grams with no regard for whether their contexts and suffixes exist, as pruning can leave them."""
    words = ["<s>", "</s>", "<unk>", "a", "sevenxx", "sevenxxx", "sevenxxxxxxxy", "词"]
    order = rng.randint(1, 5)
    ngrams = {(word,) for word in words}
    ngrams |= {tuple(rng.choices(words, k=n)) for n in range(2, order + 1) for _ in range(rng.randint(0, 40))}
    return order, {ngram: (-rng.randint(8, 40) / 8, rng.choice([0, -0.5, 0.25])) for ngram in sorted(ngrams)}


def as_arpa(order, model):
    sections = [[ngram for ngram in model if len(ngram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(section)}" for n, section in enumerate(sections, 1))]
    for n, section in enumerate(sections, 1):
        lines += [f"\\{n}-grams:", *(f"{model[g][0]}\t{' '.join(g)}\t{model[g][1]}" for g in section)]
    return "\n".join([*lines, "\\end\\"])


def by_definition(model, ngram):
    if ngram in model:
        return model[ngram][0]
    return model.get(ngram[:-1], (0, 0))[1] + by_definition(model, ngram[1:])


@pytest.mark.parametrize("seed", range(30))
def test_random_models_score_by_the_definition_and_survive_saving(load, tmp_path, seed):
    rng = random.Random(seed)
    order, model = random_model(rng)
    lm = load(as_arpa(order, model))
    lm.save(tmp_path / "saved.arpa.gz")
    saved = lw.NGramLM.load(tmp_path / "saved.arpa.gz")
    for _ in range(30):
        words = [word for ngram in rng.choices(list(model), k=3) for word in ngram if word != "</s>"]
        padded = ("<s>", *words, "</s>")
        expected = sum(by_definition(model, padded[: end + 1][-order:]) for end in range(1, len(padded)))
        assert lm.score(words) / LN_10 == pytest.approx(expected, abs=1e-4)
        assert saved.score(words) / LN_10 == pytest.approx(expected, abs=1e-4)
