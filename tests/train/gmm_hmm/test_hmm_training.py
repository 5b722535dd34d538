import logging
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from media import write_audio
from toy_speech import WORDS, sentence, speak, write_corpus

import latticework as lw
from latticework._runtime.store import load_arrays, save_arrays
from latticework.io.lexicon import Lexicon
from latticework.train.gmm_hmm import train_hmm
from latticework.train.output import Output


def test_the_default_system_is_adapted_and_recognises_a_new_speaker(toy_system, error_rate):
    assert toy_system.model.is_adapted
    assert (toy_system.model.name, toy_system.model.on_gpu) == (str(toy_system.folder), False)
    assert toy_system.report.lines() == []
    assert sorted(path.name for path in toy_system.folder.iterdir()) == ["hmm.bin", "lexicon.txt", "lm.arpa"]
    assert error_rate(toy_system.folder) <= 0.03
    assert 0.2 < toy_system.model.silence_probability < 0.4


def test_alignment_finds_the_words_and_adapting_raises_its_likelihood(toy_system):
    random, model = np.random.default_rng(1), toy_system.model
    words = ["bead", "oak", "kid", "ba", "code", "idea"] * 5
    samples, times = speak(words, random, voice=1.12)
    cepstra = model.cepstra(samples, 16000)
    speaker = model.speaker([cepstra])
    first = model.align(cepstra, speaker, words)
    second = model.align(cepstra, model.adapt(speaker, [(cepstra, first.columns)]), words)
    assert second.score > first.score
    found = [np.flatnonzero(second.words == index)[[0, -1]] + (0, 1) for index in range(len(words))]
    assert abs(np.array(found) / 100 - times).mean() < 0.025
    assert model.align(cepstra[:50], speaker, words) is None


@pytest.mark.slow
def test_baum_welch_triphones_at_8_khz(tmp_path, error_rate):
    write_corpus(tmp_path / "corpus", 12, rate=8000)
    model, _ = train_hmm(tmp_path / "corpus", tmp_path / "model", stage="tri", baum_welch=True)
    assert (model.sample_rate, model.is_adapted) == (8000, False)
    assert model.tree.num_pdfs > 30
    assert error_rate(model) <= 0.05


@pytest.mark.slow
def test_one_long_recording_is_enough_even_if_its_text_lacks_a_passage(tmp_path, cli, error_rate):
    random, corpus = np.random.default_rng(3), tmp_path / "corpus"
    words = sentence(random, 520)
    samples, times = speak(words, random)
    write_audio(corpus / "talk.wav", samples)
    (corpus / "talk.txt").write_text(" ".join(words[:200] + words[260:]))
    result = cli("train", "hmm", corpus, "-o", tmp_path / "model", "--stage", "mono")
    assert result.status == 0
    [(start, end)] = re.findall(r"talk\.wav: (\d+) to (\d+) s\n", result.err)
    assert times[200][0] - 30 < int(start) < times[200][0] + 1
    assert times[260][0] - 1 < int(end) < times[260][0] + 30
    assert error_rate(tmp_path / "model") <= 0.05


@pytest.mark.parametrize("length", [3, 170])
@pytest.mark.slow
def test_a_long_recording_with_another_text_is_left_out_whole(tmp_path, length):
    wrong, *_ = write_corpus(tmp_path / "corpus", 1, length=170)
    wrong.with_suffix(".txt").write_text(" ".join(sentence(np.random.default_rng(5), length)))
    _, report = train_hmm(tmp_path / "corpus", tmp_path / "model", stage="mono")
    assert (report.skipped, report.unmatched) == (
        {str(wrong): "its transcript does not seem to match it"},
        {},
    )


@pytest.mark.slow
def test_single_words_are_kept_if_cut_off_and_named_if_mislabelled(tmp_path):
    random = np.random.default_rng(4)
    cut, mislabelled, *_ = write_corpus(tmp_path / "corpus", 50, length=1)
    write_audio(cut, speak(["ode"], random, 0.92)[0])
    cut.with_suffix(".txt").write_text("code")
    write_audio(mislabelled, speak(["bike"], random, 0.92)[0])
    mislabelled.with_suffix(".txt").write_text("deck")
    _, report = train_hmm(tmp_path / "corpus", tmp_path / "model", stage="mono")
    assert {*report.skipped, *report.doubtful} == {str(mislabelled)}


@pytest.mark.slow
def test_ten_utterances_train_and_say_what_they_lack(tmp_path, cli):
    write_corpus(tmp_path / "corpus", 5, voices=(1.0, 1.05))
    result = cli("train", "hmm", tmp_path / "corpus", "-o", tmp_path / "model")
    assert (result.status, result.out) == (0, "")
    assert "ends with the stage mono: tri needs 60 s" in result.err
    assert "log-likelihood" in result.err
    assert np.isfinite(lw.load_model(tmp_path / "model").emissions(np.zeros(8000), 16000).log_probs).all()


@pytest.mark.slow
def test_faulty_recordings_are_listed_by_name_and_the_rest_trains(tmp_path, cli, error_rate):
    random, corpus = np.random.default_rng(2), tmp_path / "corpus"
    unreadable, untold, empty, wrong, silent, short, fast, padded, *_ = write_corpus(corpus, 12)
    unreadable.write_bytes(b"not audio")
    untold.with_suffix(".txt").unlink()
    empty.with_suffix(".txt").write_text("...\n")
    wrong.with_suffix(".txt").write_text("oak code oak code bike")
    write_audio(silent, np.zeros(32000))
    write_audio(short, random.normal(0, 0.1, 800))
    for path, rate, zeros in (fast, 44100, 0), (padded, 16000, 32000):
        words = sentence(random)
        write_audio(path, np.pad(speak(words, random, 0.92, rate)[0], zeros), rate)
        path.with_suffix(".txt").write_text(" ".join(words))

    result = cli("train", "hmm", corpus, "-o", tmp_path / "model", "--stage", "tri")
    assert result.status == 1
    expected = {
        unreadable: "it is not audio",
        untold: "the corpus has no text",
        empty: "its transcript has no words",
        wrong: "its transcript does not seem to match",
        silent: "it is silent",
        short: "it is too short",
        fast: "44100 Hz",
    }
    for path, reason in expected.items():
        assert f"{path}: {reason}" in result.err
    assert "Recordings left out: 6\n" in result.err
    assert error_rate(tmp_path / "model") <= 0.05


def test_a_corpus_with_nothing_to_learn_says_why(tmp_path):
    write_audio(tmp_path / "corpus" / "a.wav", np.zeros(8000))
    with pytest.raises(lw.LatticeworkError, match=r"a\.wav: the corpus has no text"):
        train_hmm(tmp_path / "corpus", tmp_path / "model")
    write_corpus(tmp_path / "spoken", 1)
    with pytest.raises(lw.LatticeworkError, match="most words of the transcripts have no pronunciation"):
        train_hmm(tmp_path / "spoken", tmp_path / "model", Lexicon({"oui": "w i"}))


@pytest.mark.slow
def test_missing_words_keep_their_utterances_and_pronunciations_are_weighed(toy_system, tmp_path):
    entries = {word.upper(): [" ".join(word)] for word in [*WORDS, "cab"] if word != "idea"}
    entries["BIKE"].insert(0, "d o c")
    model, report = train_hmm(toy_system.corpus, tmp_path / "model", Lexicon(entries), stage="mono")
    said = sum(path.read_text("utf-8").lower().count("idea") for path in toy_system.corpus.rglob("*.txt"))
    assert (report.missing_words.total(), report.skipped) == (said, {})
    wrong, right = model.pronouncer.pronounce("bike")
    assert (right.score, wrong.score < -2) == (0, True)
    assert dict(model.pronouncer.lexicon) == dict(Lexicon.load(tmp_path / "model" / "lexicon.txt"))
    assert model.pronouncer.pronounce("cab")
    assert not model.pronouncer.pronounce("dice")


@pytest.mark.slow
def test_the_models_own_lm_has_the_lexicons_words_and_writes_no_silence(tmp_path):
    """A trailing sil is how HTK's dictionaries allow a pause."""
    spelled = {"ba": "ba", "bad": "ba:", "dab": "Die", "kid": "ki'", "oak": "'ok"}
    entries = {spelled.get(word, word): " ".join(word) for word in WORDS}
    entries |= {"code": "c o d e sil", "deck": ["d e c k", "d e spn c k"], "{pause}": "sil", "<unk>": "spn"}
    random = np.random.default_rng(6)
    for number in range(24):
        words = sentence(random)
        path = write_audio(tmp_path / "corpus" / "ann" / f"{number}.wav", speak(words, random)[0])
        path.with_suffix(".txt").write_text("{pause} " + ", ".join(map(spelled.get, words, words)) + ".")
    model, report = train_hmm(tmp_path / "corpus", tmp_path / "model", Lexicon(entries), stage="mono")
    assert report.lines() == []
    samples, times = speak(WORDS, random)
    found = lw.transcribe(samples, model, sample_rate=16000).words
    assert [word.word for word in found] == [*map(spelled.get, WORDS, WORDS)]
    np.testing.assert_allclose([(word.start, word.end) for word in found], times, atol=0.08)

    samples, _ = speak(["bad", "ba", "dab", "die", "kid", "oak"], random)
    found = lw.align(samples, "“Ba:, ba (Die) die ki'—'ok.”", model, sample_rate=16000).words
    phones = "".join(each.phone for word in found for each in word.phones)
    assert phones == "badbadabdiekidoak"


@pytest.mark.slow
def test_killed_training_resumes_to_the_same_model(toy_system, tmp_path, monkeypatch, caplog):
    save = Output.save

    def save_and_die(self, job, arrays, meta):
        save(self, job, arrays, meta)
        if meta["done"] in (3, 12):
            raise KeyboardInterrupt

    monkeypatch.setattr(Output, "save", save_and_die)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_hmm(toy_system.corpus, tmp_path)
    with pytest.raises(lw.FileError, match="training has not finished"):
        lw.load_model(tmp_path)
    with pytest.raises(lw.FileError, match="other data or options"):
        train_hmm(toy_system.corpus, tmp_path, stage="tri")
    with caplog.at_level(logging.INFO, "latticework"):
        model, _ = train_hmm(toy_system.corpus, tmp_path)
    assert "Resuming after step 12" in caplog.text
    assert "Step 12 " not in caplog.text
    assert model.fingerprint == toy_system.model.fingerprint


@pytest.mark.slow
def test_a_model_is_replaced_only_when_asked(toy_system, tmp_path, cli):
    folder = shutil.copytree(toy_system.folder, tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    command = "train", "hmm", toy_system.corpus / "s0", "-o", folder, "--stage", "mono"
    assert "--overwrite" in cli(*command).err
    assert "is an input" in cli(*command, "--overwrite", "--lexicon", folder / "lexicon.txt").err
    assert lw.load_model(folder).fingerprint == toy_system.model.fingerprint
    assert cli(*command, "--overwrite").status == 0
    assert not lw.load_model(folder).is_adapted
    assert (folder / "notes.txt").read_text() == "mine"


def test_the_lexicon_of_a_model_can_be_edited(toy_system, tmp_path):
    folder = shutil.copytree(toy_system.folder, tmp_path / "model")
    with (folder / "lexicon.txt").open("a") as file:
        file.write("7 d e c\n")
    model = lw.load_model(folder)
    assert model.pronouncer.pronounce("7") == model.pronouncer.pronounce("dec") != ()
    assert model.fingerprint != toy_system.model.fingerprint


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("roots", 10**6),
        ("roots", -(10**6)),
        ("nodes", 99),
        ("gmm.first", 5),
        ("gmm.variances", 0),
        ("stay", np.nan),
    ],
)
def test_a_damaged_model_never_reaches_a_kernel(toy_system, tmp_path, name, value):
    folder = shutil.copytree(toy_system.folder, tmp_path / "model")
    arrays, meta = load_arrays(toy_system.folder / "hmm.bin", "HMM system", 1)
    arrays[name].flat[0] = value
    save_arrays(folder / "hmm.bin", "HMM system", 1, arrays, meta)
    with pytest.raises(lw.FileError, match="damaged"):
        lw.load_model(folder)


WITHOUT_TORCH = """
import sys
from pathlib import Path

sys.modules["torch"] = None
import latticework as lw
from latticework.cli import main

try:
    main()
finally:
    audio, model = next(Path(sys.argv[3]).glob("*.wav")), sys.argv[5]
    print(lw.transcribe(audio, model).text)
    aligned = lw.align(audio, audio.with_suffix(".txt").read_text("utf-8"), model)
    print(*(word.status for word in aligned.words))
"""


@pytest.mark.slow
def test_gmm_systems_need_no_torch(toy_system, tmp_path):
    command = "train", "hmm", toy_system.corpus / "s0", "-o", tmp_path, "--stage", "mono"
    text, statuses = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_TORCH, *command], text=True
    ).splitlines()
    assert len(text.split()) == 5 and statuses.split() == ["aligned"] * 5
