"""The default models through Python, the server and the command, beside the network alone.

python benchmarks/sweep_interfaces.py [tiny] [large]

The tiny input is 2 s of a phone call, and the large one half of `meetings`. Both are stereo MP3 at 44.1 kHz.
Python and the server are warm. The floor is the job's first network on samples that are already in memory.
"""

import functools
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import recordings
from common import best_time
from recordings import RATE
from serve import PATH, server
from sweep_jobs import command

import latticework as lw
from latticework.pipeline import ALIGNMENT_MODEL, TRANSCRIPTION_MODEL


def tiny():
    samples, _ = recordings.conversations()["call"]
    return samples[round(17.8 * RATE) : round(20.1 * RATE)], "Oh, I'm originally from Chicago also.", 3


def large():
    clips, texts = zip(*[*recordings.conversations().values()][:14:2], strict=True)
    return np.concatenate(clips), "\n".join(texts), 1


def sweep(samples, words, repeats, client, folder):
    audio, text, names = folder / "sound.mp3", folder / "sound.txt", folder / "names.txt"
    encode = f"ffmpeg -v error -f f32le -ar {RATE} -i - -ar 44100 -ac 2".split()
    subprocess.run([*encode, audio], input=samples.tobytes(), check=True)
    text.write_text(words)
    names.write_text("Chicago\nEbenezer\n")

    def post(path, **files):
        return lambda: client.post(path, files={"file": audio.read_bytes(), **files}).raise_for_status()

    def run(job, *arguments, output):
        """To a new file each time, since a result that is up to date is not made again."""
        paths = (folder / f"{number}-{output}" for number in itertools.count())
        return lambda: command("latticework", job, audio, *arguments, "-o", next(paths))()

    guided = ["--lm-text", text, "--hotwords", names]
    jobs = {
        TRANSCRIPTION_MODEL: {
            "transcribe, Python": lambda: lw.transcribe(audio),
            "transcribe, server": post(PATH),
            "transcribe, command": run("transcribe", output="a.srt"),
            "  as a page": run("transcribe", output="a.html"),
            "  with a text and hotwords": run("transcribe", *guided, output="b.srt"),
        },
        ALIGNMENT_MODEL: {
            "align, Python": lambda: lw.align(audio, text),
            "align, server": post("/v1/audio/alignments", text=words.encode()),
            "align, command": run("align", text, output="a.TextGrid"),
        },
    }
    for model, calls in jobs.items():
        floor, _ = best_time(functools.partial(lw.load_model(model).emissions, samples, RATE), repeats + 1)
        print(f"     {len(samples) / RATE:.0f} s, {model}: {floor:.2f} s", flush=True)
        for what, call in calls.items():
            seconds, _ = best_time(call, repeats)
            print(f"     {what}: {seconds:.2f} s, {seconds / floor:.2f} times that", flush=True)


if __name__ == "__main__":
    with server(None, aligns=True) as (client, _):
        for name in sys.argv[1:] or ("tiny", "large"):
            with tempfile.TemporaryDirectory() as folder:
                sweep(*globals()[name](), client, Path(folder))
