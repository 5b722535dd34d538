"""The page for a 3-hour recording: making it, opening it in Chromium, editing, and where a click lands.

Also the time that each text format takes for a 10-hour transcript. Needs playwright, and chromium on PATH.
"""

import itertools
import resource
import shutil
import time

import av
import numpy as np
from common import CACHE, DATA, best_time, references, report
from playwright.sync_api import sync_playwright

import latticework as lw
from latticework.io.audio import Recording, read_audio
from latticework.io.corpus import read_corpus
from latticework.io.formats import FORMATS

RATE, HOURS, WORD_SECONDS = 16000, 3, 0.36
FADE = 2000  # samples after a seek that are not compared
AUDIO, PAGE = CACHE / "three-hours.flac", CACHE / "three-hours.html"

READY = """async () => {
    while (audio.readyState < 3) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() / 1000;
}"""
# From the key that makes an edit until the frame after the one that shows it.
EDIT = """async (key) => {
    const start = performance.now();
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {bubbles: true, ...key}));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return (performance.now() - start) / 1000;
}"""
# Records what the player puts out, from its first sample after a click on the word.
LISTEN = """async (index) => {
    window.context ??= new AudioContext({sampleRate: 16000});
    window.source ??= context.createMediaElementSource(audio);
    const [tap, samples] = [context.createScriptProcessor(4096, 1, 1), []];
    source.connect(tap).connect(context.destination);
    await new Promise((done) => (tap.onaudioprocess = done));
    document.querySelectorAll("p > *")[index].click();
    await new Promise((done) => (tap.onaudioprocess = ({inputBuffer}) => {
        for (const value of inputBuffer.getChannelData(0)) if (value || samples.length) samples.push(value);
        if (samples.length > 12000) done();
    }));
    audio.pause();
    await new Promise((done) => setTimeout(done, 300));
    source.disconnect();
    tap.disconnect();
    return samples.slice(0, 12000);
}"""


def write_recording():
    """The clips of `clean`, over and over."""
    CACHE.mkdir(parents=True, exist_ok=True)
    left = HOURS * 3600 * RATE
    with av.open(str(AUDIO), "w") as container:
        stream = container.add_stream("flac", RATE, {"compression_level": "0"}, layout="mono")
        for item in itertools.cycle(read_corpus(DATA / "librispeech" / "clean")):
            frame = av.AudioFrame.from_ndarray(read_audio(item.audio, RATE)[None, :left], "flt", "mono")
            frame.sample_rate = RATE
            container.mux(stream.encode(frame))
            if not (left := left - frame.samples):
                break
        container.mux(stream.encode(None))


def transcript(hours):
    """Real words at nearly even times. One in 20 is doubtful."""
    spoken = itertools.cycle(" ".join(references("clean").values()).split())
    words = tuple(
        lw.Word(word, (i + i % 7 / 60) * WORD_SECONDS, (i + 0.8) * WORD_SECONDS, 0.99 if i % 20 else 0.3)
        for i, word in enumerate(itertools.islice(spoken, round(hours * 3600 / WORD_SECONDS)))
    )
    return lw.Transcript("talk", hours * 3600.0, " ".join(word.word for word in words), words)


def landing_error(samples, start):
    """The seconds between `start` and the place in the recording where these samples match best."""
    around = read_audio(Recording(AUDIO, start - 2, start + 3), RATE)
    samples = np.float32(samples[FADE:])
    energy = np.convolve(around**2, np.ones(len(samples), np.float32), "valid")
    return ((np.correlate(around, samples) / np.sqrt(energy + 1e-9)).argmax() - FADE) / RATE - 2


def open_page(browser):
    page = browser.new_page()
    page.goto(PAGE.as_uri())
    return page, page.evaluate(READY)


def edit_times(page):
    """Correct, insert, delete, check and undo, at each of a few places."""
    for _ in range(3):
        for key in ("Enter", "i"):
            page.keyboard.press("p")
            page.keyboard.press(key)
            page.keyboard.insert_text("two words")
            yield page.evaluate(EDIT, {"key": "Enter"})
        page.keyboard.press("p")
        page.evaluate("audio.pause()")
        for key in ({"key": "c"}, {"key": "Delete"}, {"key": "z", "ctrlKey": True}):
            page.evaluate(READY)
            yield page.evaluate(EDIT, key)


def main():
    if not AUDIO.exists():
        write_recording()
    result, before = transcript(HOURS), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, _ = best_time(lambda: lw.save(result, PAGE, audio=AUDIO), 1)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"made in {seconds:.1f} s with {grown:.0f} MB more memory; {PAGE.stat().st_size / 1e6:.0f} MB")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = []
        for _ in range(3):
            page, ready = open_page(browser)
            start = time.perf_counter()
            page.keyboard.press("p")  # to the last doubtful word
            page.evaluate(READY)
            times.append((ready, time.perf_counter() - start))
            page.close()
        ready, jump = np.max(times, axis=0)
        report("drawn and ready to play, slowest of 3", f"{ready:.2f} s", "1 s", ready < 1)
        print(f"a jump to the last minute: {jump:.2f} s")
        page, _ = open_page(browser)
        edits = list(edit_times(page))
        figure = f"{np.median(edits):.3f} s, and {max(edits):.3f} s at most"
        report("an edit shows", figure, "0.1 s", max(edits) < 0.1)
        page, _ = open_page(browser)
        page.keyboard.press("j")  # sound needs a gesture first
        errors = [
            landing_error(page.evaluate(LISTEN, index), result.words[index].start)
            for index in (20, 9_001, 19_002, 25_003, 29_954)
        ]
        figure = ", ".join(f"{1000 * error:+.0f}" for error in errors) + " ms"
        met = np.abs(errors).max() < 0.036
        report("where clicks land, from minute 1 to 180", figure, "within an MP3 frame, 36 ms", met)

    long = transcript(10)
    for format in (name for name in FORMATS if name != "html"):
        print(f"10 hours as {format}: {best_time(lambda name=format: lw.render(long, name), 1)[0]:.2f} s")


if __name__ == "__main__":
    main()
