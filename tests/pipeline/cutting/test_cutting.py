import csv
import json

import numpy as np
import pytest
from media import write_audio
from tone_model import ToneModel, say

import latticework as lw
from latticework.io.audio import Recording, read_audio
from latticework.io.corpus import read_corpus
from latticework.pipeline import alignment
from latticework.pipeline.cutting.planning import plan_clips

RATE = 22050
SPOKEN = ["the lamp is lit", "she waits", "boats come home", "nobody wrote this down", "the storm is near"]
TEXT = '"The lamp is lit." She waits.\nBoats never come home. The storm, is near!'


def plan(script, shortest=1.0, longest=20.0):
    """A word takes 0.5 s. A number is a pause, ?word is doubtful, -word unspoken and +word a gap."""
    words, gaps, now = [], [], 1.0
    for part in script.split():
        if part[0].isdigit():
            now += float(part)
        elif part[0] == "-":
            words.append(lw.Word(part[1:], None, None, 0, "unspoken"))
        elif part[0] == "+":
            gaps.append(lw.Gap(now, now := now + 0.5, part[1:]))
        else:
            words.append(lw.Word(part.lstrip("?"), now, now := now + 0.5, 0.3 if part[0] == "?" else 1))
    text = " ".join(word.word for word in words)
    clips = plan_clips(lw.Transcript("a", now + 1, text, tuple(words), tuple(gaps)), shortest, longest)
    assert " ".join(clip.text for clip in clips).split() == text.split()
    assert all(shortest <= clip.end - clip.start <= longest for clip in clips if not clip.fault)
    return [clip.text for clip in clips if not clip.fault], [clip.fault for clip in clips if clip.fault]


@pytest.mark.parametrize(
    ("script", "lengths", "kept", "faults"),
    [
        ("Aa bb. 0.5 Cc, 0.9 dd.", (1, 20), ["Aa bb.", "Cc, dd."], []),
        ("Aa bb. Cc dd.", (1, 20), ["Aa bb. Cc dd."], []),
        ("Aa. 0.5 Cc dd. 0.5 Ee ff gg.", (1.5, 3), ["Aa. Cc dd.", "Ee ff gg."], []),
        ("Aa bb, 0.3 cc 0.5 dd ee.", (1, 3), ["Aa bb,", "cc dd ee."], []),
        ("Aa bb cc dd ee.", (1, 2), [], ["no pause to cut at within 2 s"]),
        ("Aa. 5 Cc dd.", (1.2, 20), ["Cc dd."], ["fits in no clip of 1.2 to 20 s"]),
        ("Aa bb, 0.9 ?cc dd. 0.5 Ee ff.", (1, 20), ["Ee ff."], ['"cc" is in doubt']),
        ("Aa bb -cc. 0.5 Ee ff.", (1, 20), ["Ee ff."], ['"cc." is unspoken']),
        (
            "Aa bb. 0.5 -Cc -dd. Ee ff.",
            (1, 20),
            ["Aa bb.", "Ee ff."],
            ['"Cc" is unspoken; "dd." is unspoken'],
        ),
        ("Aa bb. 0.5 +oh 0.5 Ee ff.", (1, 20), ["Aa bb.", "Ee ff."], ['"oh" is not in the text']),
        ("Aa bb. 0.5 +oh Ee, 0.5 ff gg.", (1, 20), ["Aa bb."], ['"oh" is not in the text']),
        ("aa bb 0.5 cc ?dd 0.5 ee ff", (1, 3), ["aa bb", "ee ff"], ['"dd" is in doubt']),
    ],
)
def test_plans(script, lengths, kept, faults):
    assert plan(script, *lengths) == (kept, faults)


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ToneModel()
    monkeypatch.setattr(alignment, "load_model", lambda *_, **__: model)
    (tmp_path / "model").mkdir()
    write_audio(
        tmp_path / "in/book.wav", say(*(part for each in SPOKEN for part in (0.8, each)), rate=RATE), RATE
    )
    (tmp_path / "in/book.txt").write_text(TEXT)
    return model


def listed(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()]


def test_a_recording_becomes_a_set_that_we_read(book, cli, tmp_path):
    run = cli("cut", "in/book.wav", "in/book.txt", "-o", "set", "--model", "model")
    assert run.status == 0, run.err
    texts = ['"The lamp is lit."', "She waits.", "The storm, is near!"]
    for corpus in ("set", "set/manifest.jsonl", "set/metadata.csv"):
        assert [item.text for item in read_corpus(corpus)] == texts
    whole = read_audio("in/book.wav", RATE).tobytes()
    for row, said in zip(listed(tmp_path / "set"), np.take(SPOKEN, [0, 1, 4]), strict=True):
        clip = Recording(tmp_path / "set" / row["audio_filepath"])
        assert (clip.stated_rate(), clip.expected_duration()) == (
            RATE,
            pytest.approx(row["duration"], abs=1e-3),
        )
        assert read_audio(clip, RATE).tobytes() in whole
        assert lw.transcribe(clip, book).text == said
    with (tmp_path / "set/left-out.csv").open() as file:
        reasons = [row["reason"] for row in csv.DictReader(file)]
    assert reasons == ['"never" is unspoken', '"nobody wrote this down" is not in the text']
    assert reasons[0] in run.err
    assert run.err.endswith("Kept 3 clips in set: 0.002 of 0.004 hours\n")


def test_reruns_skip_mend_and_clear_away(book, tmp_path):
    def cut(**options):
        return lw.cut_corpus("in", "in/set", model="model", **options)

    folder = tmp_path / "in/set"
    assert (cut().done, cut().skipped) == (["book"], ["book"])
    (folder / "clips/book-0002.wav").unlink()
    assert (cut().done, len(listed(folder))) == (["book"], 3)
    assert cut(min_seconds=3.5).done == ["book"]
    assert [row["text"] for row in listed(folder)] == ['"The lamp is lit." She waits.']
    assert [file.name for file in folder.glob("clips/*.wav")] == ["book-0001.wav"]


def test_the_users_files_are_kept(book, cli, tmp_path):
    def cut(*more):
        return cli("cut", "in", "--model", "model", "-o", *more)

    assert "a folder of their own" in cut("in").err
    own = write_audio(tmp_path / "set/clips/book-0001.wav", say("mine")).read_bytes()
    (tmp_path / "set/metadata.csv").write_text("mine")
    assert "not as latticework wrote it" in cut("set").err
    assert not book.heard
    assert "recordings are never overwritten" in cut("set", "--overwrite").err
    assert (tmp_path / "set/clips/book-0001.wav").read_bytes() == own


def test_one_bad_recording_spoils_no_set(book, cli, tmp_path):
    for suffix in (".wav", ".txt"):
        (tmp_path / f"in/book{suffix}").rename(tmp_path / f"in/a_test{suffix}")
    (tmp_path / "in/bad.wav").write_text("no sound")
    (tmp_path / "in/bad.txt").write_text("Words.")
    run = cli("cut", "in", "-o", "set", "--model", "model")
    assert (run.status, len(listed(tmp_path / "set"))) == (1, 3)
    assert listed(tmp_path / "set")[0]["audio_filepath"] == "clips/a_Test-0001.wav"
