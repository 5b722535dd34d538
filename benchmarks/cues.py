"""Checks subtitles against the broadcasters' rules, and times `convert`.

    python benchmarks/cues.py [RESULT.json ...]

With no argument it takes a chapter, which it aligns once, the meetings' own words and speakers, and Mandarin
sentences at an even pace. The checker reads the SRT with pysubs2, and shares no rule with the code that made
it. A breach is forced if the speech left no way round it. `--show` prints the cues.
"""

import re
import subprocess
import sys
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pysubs2
from common import CACHE, DATA, best_time, report

import latticework as lw
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus
from latticework.text import word_spans

WIDTH, LINES, LONGEST, SHORTEST, SPEED = 42, 2, 7.0, 5 / 6, 17
RATE, ROUNDING = 16_000, 0.002
CHAPTER = "1284-1180"
FOLDER = CACHE / "cues"

ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|St|Prof|Sen|Gov|approx|vs|e\.g|i\.e)|(?<![\w.])[A-HJ-Z])\.$")
NUMERAL = re.compile(r"[\d〇零一二两三四五六七八九十百千万亿]")
CLOSING = "，。、；：？！）》」』】”’,.;:?!)"
STOP = re.compile(r"[.?!。？！][\"'”’)）」]*$")
MARK = re.compile(r"[.?!。？！,;:，；：、—][\"'”’)）」]*(?: |(?=[^\x00-\u2fff]))")


def width(text):
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def squeezed(text):
    return re.sub(r"[\s\u2060]", "", text)


def cues_with_words(result):
    """(start, end, lines, words) of each cue. Each speaker's words must come whole and in order."""
    queues = {}
    for *_, word in reversed(result.timed_words()):
        queues.setdefault(word.speaker, []).append(word)
    voices = re.findall(r"-->.*\n(?:<v ([^>]*)>)?", lw.render(result, "vtt"))
    for event, voice in zip(
        pysubs2.SSAFile.from_string(lw.render(result, "srt"), "srt"), voices, strict=True
    ):
        lines, words = event.plaintext.split("\n"), []
        for line in map(squeezed, lines):
            while line:
                words.append(word := queues[voice or None].pop())
                assert line.startswith(squeezed(word.word)), f"{line!r} breaks or lacks {word.word!r}"
                line = line.removeprefix(squeezed(word.word))
        yield event.start / 1000, event.end / 1000, lines, words
    assert not any(queues.values()), "words are missing"


def breaches(result):
    """(rule, whether the speech forced the breach, the cue's text)."""
    cues = list(cues_with_words(result))
    for (start, end, lines, words), following in pairwise([*cues, None]):
        text = "\n".join(lines)
        limit = following[0] if following else result.duration
        is_hemmed = end >= min(limit, start + LONGEST) - ROUNDING
        runs_on = following and following[3][0].speaker == words[0].speaker and not STOP.search(text)
        runs_on = runs_on and following[3][0].start - words[-1].end < 0.4
        joints = list(pairwise([*lines, following[2][0]] if runs_on else lines))
        shortest, longest = min(map(width, lines)), max(map(width, lines))
        found = {
            "overlaps the next": (following and end > limit + ROUNDING, False),
            "too wide": (longest > WIDTH, len(words) == 1),
            "too many lines": (len(lines) > LINES, False),
            "too long": (end - start > LONGEST + ROUNDING, False),
            "too short": (end - start < SHORTEST, is_hemmed),
            "too fast": (width(" ".join(lines)) / SPEED > end - start + ROUNDING, is_hemmed),
            "late": (start > words[0].start + 0.1, len({word.speaker for word in result.words}) > 1),
            "two speakers": (len({word.speaker for word in words}) > 1, False),
            "unbalanced": (3 * shortest < longest, False),
            "two lines where one would do": (len(lines) > 1 and width(" ".join(lines)) < WIDTH, False),
            "after an abbreviation": (any(ABBREVIATION.search(before) for before, _ in joints), False),
            "inside a number": (any(NUMERAL.match(a[-1]) and NUMERAL.match(b) for a, b in joints), False),
            "begins with a closing mark": (any(line[0] in CLOSING for line in lines), False),
            "passes over a comma": (len(lines) == 2 and has_better_break(*lines), False),
        }
        yield from ((rule, is_forced, text) for rule, (is_breach, is_forced) in found.items() if is_breach)


def has_better_break(first, second):
    """Whether the line breaks inside a clause, though a mark would give lines within a factor of 2."""
    text = f"{first} {second}"
    halves = [
        (width(text[: mark.end()].strip()), width(text[mark.end() :]))
        for mark in MARK.finditer(text)
        if not ABBREVIATION.search(text[: mark.start() + 1])
    ]
    return not MARK.search(first[-3:] + " ") and any(
        max(pair) <= min(WIDTH, 2 * min(pair)) for pair in halves
    )


def chapter():
    if not (path := FOLDER / "chapter.json").exists():
        lines = (DATA / "librispeech" / "clean.punctuated.txt").read_text().splitlines()
        texts = dict(line.split(" ", 1) for line in lines if line.startswith(CHAPTER))
        clips = [clip for clip in read_corpus(DATA / "librispeech" / "clean") if clip.id in texts]
        samples = np.concatenate([read_audio(clip.audio, RATE) for clip in clips])
        lw.save(lw.align(samples, " ".join(texts[clip.id] for clip in clips), sample_rate=RATE), path)
    return lw.load(path)


def mandarin():
    """Punctuated sentences in a row, at four characters a second."""
    text = "\n\n".join(clip.read_text().strip() for clip in read_corpus(DATA / "mandarin" / "many"))
    words, now = [], 0.0
    for word in (text[start:end] for start, end in word_spans(text)):
        words.append(lw.Word(word, now, now + 0.25, 1.0))
        now += 0.25 + 0.4 * bool(STOP.search(word))
    return lw.Transcript("mandarin", now, text, tuple(words))


def meetings():
    for path in sorted((DATA / "meetings").glob("*.words")):
        rows = (line.split("\t") for line in path.read_text().splitlines())
        words = [lw.Word(word, float(start), float(end), 1.0, speaker=who) for start, end, who, word in rows]
        yield lw.Transcript(path.stem, 30.0, " ".join(word.word for word in words), tuple(words))


def check(name, results):
    found = [breach for result in results for breach in breaches(result)]
    count = sum(len(list(cues_with_words(result))) for result in results)
    if "--show" in sys.argv:
        print(*(lw.render(result, "vtt") for result in results))
    unforced = [(rule, text) for rule, is_forced, text in found if not is_forced]
    report(
        f"{name}: breaches that the speech did not force", f"{len(unforced)} in {count} cues", 0, not unforced
    )
    print("     forced:", dict(Counter(rule for rule, is_forced, _ in found if is_forced)))
    for rule, text in unforced:
        print(f"     {rule}: {text!r}")


def time_convert(result):
    """On an hour, made of this result over and over."""
    copies = range(round(3600 / result.duration))
    words = tuple(
        replace(word, start=start + copy * result.duration, end=end + copy * result.duration)
        for copy in copies
        for start, end, word in result.timed_words()
    )
    hour = lw.Transcript("hour", len(copies) * result.duration, " ".join(word.word for word in words), words)
    for name, each in ("the chapter", result), ("an hour", hour):
        lw.save(each, source := FOLDER / "source.json")
        for format in ("srt", "ass", "textgrid", "json"):
            command = ["latticework", "convert", source, "-o", FOLDER / f"converted.{format}", "--overwrite"]
            seconds, _ = best_time(lambda command=command: subprocess.run(command, check=True), 5)
            report(f"convert {name} to {format}", f"{seconds:.2f} s", "0.3 s", seconds < 0.3)


def main():
    if paths := [argument for argument in sys.argv[1:] if argument != "--show"]:
        for path in paths:
            check(path, [lw.load(path)])
        return
    check("the meetings", list(meetings()))
    check("a chapter", [chapter()])
    check("Mandarin", [mandarin()])
    time_convert(chapter())


if __name__ == "__main__":
    main()
