import gzip

import pytest

import latticework as lw

TEXT = "The cat sat. The dog sat.\nA café closed.\n"


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(TEXT, "utf-8")
    return tmp_path / "text.txt"


def test_train_then_measure(cli, text):
    text.with_name("more.txt.gz").write_bytes(gzip.compress(b"The cat closed."))
    run = cli("lm", text, "more.txt.gz", "-o", "lm.arpa.gz", "--order", 2, "--prune", "0,1")
    assert (run.status, run.out) == (0, "")
    expected = lw.NGramLM.train([TEXT, "The cat closed."], order=2, prune=[0, 1]).perplexity([TEXT])
    report = dict(line.split(": ") for line in cli("lm", text, "--perplexity", "lm.arpa.gz").out.splitlines())
    assert float(report["perplexity"]) == pytest.approx(expected.value, rel=1e-5)
    assert (report["sentences"], report["words"]) == ("3", "9")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--vocab-size", 2], ["the", "sat"]),
        (["--vocab", "words.txt"], ["cat", "dog"]),
        (["--units", "characters", "--vocab-size", 2], ["t", "|"]),
    ],
)
def test_vocabulary_options(cli, text, options, words):
    text.with_name("words.txt").write_text("DOG\r\ncat\r\n")
    assert cli("lm", text, "-o", "lm.arpa", *options).status == 0
    assert lw.NGramLM.load("lm.arpa").words[3:] == words


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["-o", "lm.arpa", "--perplexity", "lm.arpa"],
        ["-o", "lm.arpa", "--order", 0],
        ["-o", "lm.arpa", "--prune", "some"],
        ["-o", "lm.arpa", "--vocab-size", 5, "--vocab", "text.txt"],
    ],
)
def test_wrong_usage(cli, text, options):
    assert cli("lm", text, *options).status == 2


def test_only_an_earlier_model_is_overwritten(cli, text):
    notes = text.with_name("notes.txt")
    notes.write_text("mine")
    assert "is an input" in cli("lm", text, "-o", text, "--overwrite").err
    assert "--overwrite" in cli("lm", text, "-o", notes).err
    assert (text.read_text("utf-8"), notes.read_text()) == (TEXT, "mine")
    assert [cli("lm", text, "-o", "lm.arpa").status for _ in range(2)] == [0, 0]


def test_unreadable_text_is_named_and_nothing_is_written(cli, text):
    text.write_bytes(TEXT.encode("latin-1"))
    for name, cause in (text, "--encoding"), ("absent.txt", "absent.txt"):
        run = cli("lm", name, "-o", "lm.arpa")
        assert run.status == 1 and cause in run.err
    assert not text.with_name("lm.arpa").exists()
    assert cli("lm", text, "-o", "lm.arpa", "--encoding", "latin-1").status == 0
    assert "café" in lw.NGramLM.load("lm.arpa").words
