import base64
import io
import os
import re
import threading

import av
import numpy as np
import pytest
from media import write_audio

import latticework as lw
from latticework.io.audio import Recording, read_audio
from latticework.io.formats.page.sound import DELAY_SECONDS

EMPTY = lw.Transcript("x", 4.0, "", ())


def embedded(page):
    return b"".join(map(base64.b64decode, re.findall(r'class="sound">([^<]*)', page)))


def heard(page, folder):
    (folder / "embedded.mp3").write_bytes(embedded(page))
    return read_audio(folder / "embedded.mp3", 16000)[round(DELAY_SECONDS * 16000) :]


def beep(rate, seconds=4):
    """A tone from 2 s to 2.5 s."""
    time = np.arange(seconds * rate) / rate
    return 0.5 * np.sin(2 * np.pi * 700 * time) * ((time >= 2) & (time < 2.5))


@pytest.mark.parametrize(
    ("make", "onset"),
    [
        (lambda folder: write_audio(folder / "a.wav", beep(8000), 8000), 2),
        (lambda folder: write_audio(folder / "a.flac", beep(44100), 44100, codec="flac", layout="stereo"), 2),
        (lambda folder: write_audio(folder / "a.mp4", beep(16000), codec="aac", video=True, delay=0.5), 2.5),
        (lambda folder: Recording(write_audio(folder / "a.wav", beep(16000)), 1.25, 3), 0.75),
        (lambda folder: beep(22050), 2),
        (lambda folder: beep(22050) * 32768, 2),
    ],
)
def test_sound_and_waveform_keep_the_transcripts_clock(tmp_path, make, onset):
    page = lw.render(EMPTY, "html", audio=make(tmp_path), sample_rate=22050)
    samples = np.abs(heard(page, tmp_path))
    assert np.argmax(samples > 0.2) / 16000 == pytest.approx(onset, abs=0.005)
    assert 0.3 < samples.max() < 1.3
    peaks = np.frombuffer(base64.b64decode(re.search(r'id="peaks"[^>]*>([^<]*)', page)[1]), np.uint8)
    assert np.argmax(peaks > 128) / 100 == pytest.approx(onset, abs=0.011)


def test_the_audio_is_nothing_but_equal_frames_so_that_seeks_are_exact():
    page = lw.render(EMPTY, "html", audio=beep(16000, 300), sample_rate=16000)
    assert page.count('class="sound"') > 1
    with av.open(io.BytesIO(embedded(page))) as container:
        sizes = [packet.size for packet in container.demux() if packet.size]
    assert (set(sizes), sum(sizes)) == ({108}, len(embedded(page)))


@pytest.mark.slow
def test_results_remember_their_audio(tmp_path, example, model):
    results = (
        lw.transcribe(example.samples, model, sample_rate=16000),
        lw.align(example.audio, example.text, model),
    )
    for result in results:
        lw.save(result, tmp_path / "a.html")
        page = (tmp_path / "a.html").read_text("utf-8")
        assert page == lw.render(result, "html")
        assert np.corrcoef(heard(page, tmp_path)[: len(example.samples)], example.samples)[0, 1] > 0.9


def test_a_page_with_no_sound_is_refused_and_replaces_nothing(tmp_path):
    (tmp_path / "a.html").write_text("mine")
    for audio, cause in (None, "audio="), (tmp_path / "gone.wav", "gone.wav"):
        with pytest.raises(lw.LatticeworkError, match=cause):
            lw.save(EMPTY, tmp_path / "a.html", audio=audio)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_the_command_takes_a_pipe(tmp_path, cli, example, model_name):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[example.audio.read_bytes()], daemon=True).start()
    run = cli("transcribe", pipe, "--model", model_name, "--format", "html")
    assert (run.status, ">KEEPER<" in run.out) == (0, True)
    assert len(heard(run.out, tmp_path)) == pytest.approx(len(example.samples), abs=5000)
    with pytest.raises(lw.LatticeworkError, match="only once"):
        lw.render(EMPTY, "html", audio=pipe)
