"""`align` and its command, through a real model."""

import json
import shutil

import numpy as np
import pysubs2
import pytest
from reading import assert_in_order, statuses, times

import latticework as lw
from latticework.pipeline.alignment import align_chunks

pytestmark = pytest.mark.slow
WRONG = "Quarterly revenue exceeded every analyst's expectation by a wide margin."


@pytest.fixture(scope="module")
def clean(example, model):
    return lw.align(example.audio, example.audio.with_suffix(".txt"), model)


def test_the_example(clean, example):
    assert (clean.id, clean.text, clean.gaps) == ("lighthouse", example.text.strip(), ())
    assert [word.word for word in clean.words] == example.text.split()
    assert statuses(clean) == "a" * 27
    assert min(word.confidence for word in clean.words) > 0.9
    assert_in_order(clean)


def test_words_hold_the_sound_and_pauses_are_quiet(clean, example):
    power, in_words = 10 ** (example.emissions.loudness / 10), np.zeros(len(example.emissions.loudness), bool)
    for start, end in np.rint(times(clean.words) * 200).astype(int):
        in_words[start:end] = True
    assert power[in_words].sum() > 0.99 * power.sum()
    assert clean.words[7].start - clean.words[6].end > 0.5


def test_a_number_has_the_times_of_its_words(clean, example, model):
    spelled = lw.align(example.audio, example.spoken, model)
    assert times(clean.words) == pytest.approx(times(spelled.words), abs=0.001)


@pytest.mark.parametrize("noise", [0, 0.003])
def test_silence_around_a_sentence_that_ends_in_a_number(clean, example, model, noise):
    start, end = 3.0, clean.words[13].end
    quiet = np.random.default_rng(0).normal(0, noise, 4 * 16000)
    samples = np.concatenate([quiet, example.samples[round(start * 16000) : round(end * 16000)], quiet])
    result = lw.align(samples, "From the top, she could see 12", model, sample_rate=16000)
    assert times(result.words) == pytest.approx(times(clean.words[7:14]) + 4 - start, abs=0.08)
    assert result.gaps == ()


def test_both_kinds_of_mismatch(example, model):
    clean = align_chunks("", [example.emissions], example.text, model.vocabulary)
    text = f"The keeper climbed the stairs before dark. She lit the lamp, and waited for the storm. {WRONG}"
    result = align_chunks("", [example.emissions], text, model.vocabulary)
    assert result.words[:16] == clean.words[:7] + clean.words[18:]
    assert statuses(result)[16:] == "u" * 10
    heard = "FROM THE TOP SHE COULD SEE TWELVE SMALL BOATS COMING HOME"
    assert result.gaps == (lw.Gap(clean.words[7].start, clean.words[17].end, heard),)


def test_silent_audio(model):
    with pytest.raises(lw.LatticeworkError, match="the audio is silent"):
        lw.align(np.zeros(16000), "Hello", model, 16000)
    with pytest.raises(lw.LatticeworkError, match="too short"):
        lw.align(np.random.default_rng(0).normal(0, 0.1, 100), "Hello", model, 16000, second_model="none")


def test_the_second_model_is_loaded_only_for_a_doubt(example, model, tmp_path):
    (tmp_path / "checkpoint.bin").touch()  # it cannot be loaded
    assert lw.align(example.audio, example.text, model, second_model=tmp_path).gaps == ()
    with pytest.raises(lw.LatticeworkError, match="--second-model none aligns without it"):
        lw.align(example.audio, example.text.replace("boats", "goats"), model, second_model=tmp_path)


def test_both_default_models_under_noise_find_the_one_wrong_word(clean, example):
    noise = np.random.default_rng(0).normal(0, example.samples.std(), len(example.samples))
    result = lw.align(example.samples + noise, example.text.replace("12", "40"), sample_rate=16000)
    assert [(word.word, word.heard) for word in result.words if word.confidence < 0.7] in (
        [("40", "12")],
        [("40", "twelve")],
    )
    assert times(result.words)[:, 0] == pytest.approx(times(clean.words)[:, 0], abs=0.2)


def test_a_huge_text_is_refused_before_the_audio_is_heard(model):
    with pytest.raises(lw.LatticeworkError, match="at most 10,000,000 can be aligned"):
        align_chunks("", map(pytest.fail, ["heard"]), "word " * 2_000_001, model.vocabulary)


def test_swapped_arguments(example):
    text_file = example.audio.with_suffix(".txt")
    for text in example.text * 100, text_file, str(text_file):
        for audio in example.audio, str(example.audio), example.samples:
            with pytest.raises(lw.LatticeworkError, match="swapped"):
                lw.align(text, audio)
    with pytest.raises(lw.LatticeworkError, match="to read that file, pass Path"):
        lw.align(example.audio, str(text_file))


def test_the_command_writes_json_and_says_what_differs(cli, example, tmp_path):
    text = tmp_path / "text.txt"
    text.write_bytes(f"Chapter One\n\n{example.text}".replace("\n", "\r\n").encode("utf-8-sig"))
    run = cli("align", example.audio, text, "--second-model", "none")
    words = json.loads(run.out)["words"]
    assert (run.status, run.err) == (0, "lighthouse: 2 of 29 words unspoken\n")
    untimed = {"start": None, "end": None, "confidence": 0, "status": "unspoken", "phones": []}
    assert words[0] == {"word": "Chapter", **untimed}


def test_the_command_retimes_its_own_subtitles(cli, example, tmp_path):
    first, late, again = (tmp_path / f"{name}.srt" for name in ("first", "late", "again"))
    assert cli("align", example.audio, example.audio.with_suffix(".txt"), "-o", first).status == 0
    subtitles = pysubs2.load(first)
    assert [event.text[:8] for event in subtitles] == ["The keep", "From the", "She lit "]
    subtitles.shift(s=40)
    subtitles.save(late)
    before = late.read_text()
    assert cli("align", example.audio, late, "-o", late, "--overwrite").status == 1
    assert cli("align", example.audio, late, "-o", again).status == 0
    assert (again.read_text(), late.read_text()) == (first.read_text(), before)


def test_a_corpus_run_ends_with_the_least_trustworthy_files(cli, example, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for name, text in {"good": example.text, "short": example.text.split("\n")[0], "wrong": WRONG}.items():
        shutil.copy(example.audio, corpus / f"{name}.flac")
        (corpus / f"{name}.txt").write_text(text)
    run = cli("align", corpus, "-o", tmp_path / "out", "--second-model", "none")
    assert run.status == 1
    assert "wrong.flac: the text does not match the recording" in run.err
    listed = run.err.split("least trustworthy")[1].splitlines()[1:4]
    assert [line.split()[1] for line in listed] == ["wrong", "short", "good"]
    assert sorted(path.name for path in (tmp_path / "out").glob("*.json")) == ["good.json", "short.json"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["text", "audio"], 2, "swapped"),
        (["audio"], 2, "needs its text"),
        (["folder", "text"], 2, "holds its own texts"),
        (["audio", "empty.txt"], 1, "the text is empty"),
        (["audio", "missing.txt"], 1, "missing.txt: No such file"),
        (["audio", "latin1.txt"], 1, "--encoding"),
    ],
)
def test_the_command_names_what_is_wrong(cli, example, tmp_path, arguments, status, cause):
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "latin1.txt").write_text("Café", "latin-1")
    known = {"audio": example.audio, "text": example.audio.with_suffix(".txt"), "folder": tmp_path}
    run = cli("align", *(known.get(name, tmp_path / name) for name in arguments))
    assert (run.status, run.out) == (status, "")
    assert cause in run.err
