import json

import numpy as np
import pytest
import sentencepiece

import latticework as lw


@pytest.mark.parametrize(
    ("tokens", "blank"),
    [
        (["_", "a", "b"], 0),
        (["<s>", "<pad>", "|", "a"], 0),  # fairseq's blank is its <s>
        ([" ", "a", "b", ""], 3),
        (["'", "a", "|", "[UNK]", "[PAD]"], 4),
        (["▁the", "s", "<blk>"], 2),
        ({"a": 1, "<pad>": 2, "|": 0}, 2),
    ],
)
def test_the_blank_is_not_taken_from_among_the_letters_unasked(tokens, blank):
    assert lw.Vocabulary(tokens).blank == blank
    assert lw.Vocabulary(tokens, blank=0).blank == 0


def test_word_pieces_in_berts_style():
    vocabulary = lw.Vocabulary(["[PAD]", "light", "##house", "keep", "##er", "[UNK]", "好"])
    log_probs = np.log(np.eye(7)[[1, 2, 0, 3, 5, 4, 6]] + 1e-6)
    lm = lw.NGramLM.train(["lighthouse keeper 好"])
    for decoder in (lw.BeamDecoder(vocabulary, lm), lw.GraphDecoder(lw.compile_graph(vocabulary, lm))):
        assert decoder.decode(log_probs).text == "lighthouse keeper 好"


def test_hashes_among_other_pieces_are_text():
    assert lw.Vocabulary(["<blank>", "▁a", "##b", "c"]).text([1, 2, 3]) == "a##bc"


@pytest.mark.parametrize("tokens", [{"_": 0, "a": 2}, {"_": 0, "a": 0}, ["a"], [0, 1], None])
def test_what_is_no_vocabulary_is_refused(tokens):
    with pytest.raises(lw.LatticeworkError):
        lw.Vocabulary(tokens)


@pytest.mark.parametrize(("references", "hypotheses"), [("a b", ["a", "b", "c"]), (["a"], [None])])
def test_texts_that_do_not_pair_up_are_refused(references, hypotheses):
    with pytest.raises(lw.LatticeworkError, match="references"):
        lw.count_errors(references, hypotheses)


def _tokenizer(model, **more):
    return json.dumps({"model": model, "added_tokens": [{"id": 2, "content": "<pad>"}], **more})


@pytest.mark.parametrize(
    ("name", "content", "tokens", "blank"),
    [
        ("tokens.txt", "  0\na 1\n7 2\n<blk> 3\n", [" ", "a", "7", "<blk>"], 3),
        ("tokens.txt", "\ufeffa\t1\r\n<eps>\t0\r\n#0\t2\r\n#1\t3\r\n\r\n", ["<eps>", "a"], 0),
        ("vocab.txt", "<pad> 0\n▁a 1\n<blk> 2", ["<pad>", "▁a", "<blk>"], 2),
        ("vocab.txt", " \na\n1\n", [" ", "a", "1", "<blk>"], 3),
        ("bpe.vocab", "<unk>\t0\n▁a\t-0\n1\t-2.5\n", ["<unk>", "▁a", "1", "<blk>"], 3),
        ("vocab.json", '{"a": 0, "|": 1, "[PAD]": 3}', ["a", "|", "<unused>", "[PAD]"], 3),
        ("tokenizer.json", _tokenizer({"vocab": [["▁a", -1], ["b", -2]]}), ["▁a", "b", "<pad>"], 2),
        (
            "tokenizer.json",
            _tokenizer({"vocab": {"Ġä½ł": 0, "ä": 1}}, decoder={"type": "ByteLevel"}),
            ["▁你", "<0xE4>", "<pad>"],
            2,
        ),
    ],
)
def test_files_of_tokens(tmp_path, name, content, tokens, blank):
    (tmp_path / name).write_bytes(content.encode())
    vocabulary = lw.Vocabulary.load(tmp_path / name)
    assert (list(vocabulary.tokens), vocabulary.blank) == (tokens, blank)


def test_both_files_that_sentencepiece_writes(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the keeper lit the lamp", "she waited for 12 boats"]),
        model_prefix=tmp_path / "bpe",
        model_type="bpe",
        vocab_size=32,
        minloglevel=2,
    )
    columns = sentencepiece.SentencePieceProcessor(str(tmp_path / "bpe.model")).encode("the 12 lamps")
    for name in ("bpe.model", "bpe.vocab"):
        vocabulary = lw.Vocabulary.load(tmp_path / name)
        assert (vocabulary.text(columns), vocabulary.blank) == ("the 12 lamps", 32)
        assert len(lw.Vocabulary.load(tmp_path / name, blank=0)) == 32


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("dict.txt", b"E 5120\nT 3307\n", "are not the columns from 0 on"),
        ("tokens.txt", b"a 0\nb 0\n", "'b' cannot have the column 0"),
        ("tokens.txt", b"a 0\nb 1\nc\n", "'c' has no column"),
        ("tokens.txt", b"", "holds no tokens"),
        ("tokens.txt", "é 0".encode("utf-16"), "not UTF-8"),
        ("vocab.json", b'{"a": 0, "b": 99999999999}', "cannot have the column"),
        ("vocab.json", b'{"a": "b"}', "unknown structure"),
        ("vocab.json", b'{"eng": {"a": 0}}', "name the language"),
        ("bpe.model", b"\xff\xff", "not a SentencePiece model"),
    ],
)
def test_faulty_files_of_tokens(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(lw.FileError, match=cause):
        lw.Vocabulary.load(tmp_path / name)
