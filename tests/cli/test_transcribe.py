import json
import shutil

import numpy as np
import pysubs2
import pytest
from media import write_audio

import latticework as lw

pytestmark = pytest.mark.slow

FIRST_SENTENCE = "THE KEEPER CLIMBED THE STAIRS BEFORE DARK"


@pytest.fixture(scope="module", autouse=True)
def _each_clip_is_scored_once(model):
    score, known = type(model).score, {}

    def remembering(self, clips):
        if (key := tuple(clip.tobytes() for clip in clips)) not in known:
            known[key] = score(self, clips)
        return [scores.copy() for scores in known[key]]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model), "score", remembering)
        yield


@pytest.fixture
def transcribe(cli, model_name):
    return lambda *arguments: cli("transcribe", *arguments, "--model", model_name)


@pytest.fixture(scope="module")
def sentence(example):
    first = lw.transcribe(example.audio, "facebook/wav2vec2-base-960h").words[:7]
    return example.samples[: round((first[-1].end + 0.2) * 16000)]


@pytest.fixture
def clip(tmp_path, sentence):
    return write_audio(tmp_path / "clip.wav", sentence)


def test_words_and_times(transcribe, example):
    result = json.loads(transcribe(example.audio, "--format", "json").out)
    assert (result["id"], result["text"]) == ("lighthouse", example.spoken)
    times = np.array([(word["start"], word["end"]) for word in result["words"]])
    assert (np.diff(times.ravel()) >= 0).all()
    sound = np.flatnonzero(np.abs(example.samples) > 0.01) / 16000
    assert (times[0, 0], times[-1, 1]) == pytest.approx((sound[0], sound[-1]), abs=0.1)


def test_subtitles_by_the_suffix(transcribe, example, tmp_path):
    assert transcribe(example.audio, "-o", tmp_path / "new" / "a.srt").status == 0
    cues = [" ".join(cue.plaintext.split()) for cue in pysubs2.load(str(tmp_path / "new" / "a.srt"))]
    assert cues[0] == FIRST_SENTENCE
    assert " ".join(cues) == example.spoken


def test_one_signal_in_many_files_gives_the_same_words(transcribe, sentence, tmp_path):
    forms = {
        "16.wav": {},
        "24.wav": {"codec": "pcm_s24le"},
        "float.wav": {"codec": "pcm_f32le"},
        "phone.wav": {"to_rate": 8000},
        "stereo.wav": {"to_rate": 44100, "layout": "stereo"},
        "mp3.mp3": {"codec": "mp3"},
        "m4a.m4a": {"codec": "aac"},
        "video.mp4": {"codec": "aac", "video": True},
    }
    result = transcribe(*(write_audio(tmp_path / name, sentence, **form) for name, form in forms.items()))
    assert result.out.splitlines() == [f"{name.split('.')[0]} {FIRST_SENTENCE}" for name in forms]


def test_a_recording_of_several_windows(model, example):
    once = lw.transcribe(example.samples, model, sample_rate=16000)
    thrice = lw.transcribe(np.tile(example.samples, 3), model, sample_rate=16000)
    assert thrice.text == " ".join([example.spoken] * 3)
    starts = (
        np.reshape([word.start for word in thrice.words], (3, -1)) - once.duration * np.arange(3)[:, None]
    )
    assert np.abs(starts - [word.start for word in once.words]).max() < 0.06


@pytest.mark.parametrize("length", [0, 399, 400, 1599, 48000])
def test_tiny_clips_and_silence_give_no_words(model, length):
    result = lw.transcribe(np.zeros(length), model, sample_rate=16000)
    assert (result.text, result.words, result.duration) == ("", (), length / 16000)


def test_hotwords_and_a_text_of_ones_own(transcribe, clip, tmp_path):
    (tmp_path / "hot.txt").write_text("Stair\t2\n")
    assert "STAIR S" in transcribe(clip, "--hotwords", tmp_path / "hot.txt").out
    (tmp_path / "notes.txt").write_text("The keeper climbed the stair s before dark.\n" * 20)
    assert "STAIR S" in transcribe(clip, "--lm-text", tmp_path / "notes.txt", "--lm-weight", 5).out


def test_nbest(transcribe, clip):
    texts = transcribe(clip, "--nbest", 3).out.splitlines()
    assert texts[0] == FIRST_SENTENCE
    assert len(set(texts)) == 3


def test_a_bad_file_does_not_stop_a_corpus(transcribe, cli, clip, tmp_path):
    for speaker in "ab":
        (tmp_path / "corpus" / speaker).mkdir(parents=True)
        shutil.copy(clip, tmp_path / "corpus" / speaker)
        (tmp_path / "corpus" / speaker / "clip.txt").write_text(FIRST_SENTENCE)
    (tmp_path / "corpus" / "a" / "bad.mp3").write_text("not audio")
    result = transcribe(tmp_path / "corpus", "-o", tmp_path / "out")
    assert result.status == 1
    assert "3 recordings, 2 speakers" in result.err
    assert sum("bad.mp3: it is not audio" in line for line in result.err.splitlines()) == 1
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["a-clip.txt", "b-clip.txt"]
    assert json.loads(cli("score", tmp_path / "corpus", tmp_path / "out", "--json").out)["wer"] == 0


def test_users_files_are_kept_and_our_own_are_replaced(transcribe, clip, tmp_path):
    text, audio = clip.with_suffix(".txt"), clip.read_bytes()
    assert transcribe(clip, "-o", text).status == transcribe(tmp_path, "-o", tmp_path).status == 0
    text.write_text("corrected")
    assert transcribe(clip, "-o", text).status == transcribe(tmp_path, "-o", tmp_path).status == 1
    assert transcribe(clip, "-o", clip, "--overwrite").status == 1
    assert (text.read_text(), clip.read_bytes()) == ("corrected", audio)
    assert transcribe(clip, "-o", text, "--overwrite").status == 0
    assert text.read_text() == FIRST_SENTENCE + "\n"
