"""Damage each kind of text that users supply, and use whatever still loads.

    python tests/fuzz/fuzz_texts.py TRIALS [FIRST_SEED]

Any error but a LatticeworkError ends the run. It prints how many files of each kind loaded.
"""

import json
import logging
import math
import random
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import latticework as lw
from latticework.io.corpus import read_corpus
from latticework.io.formats import FORMATS, CueLimits, encode, page, read_transcripts
from latticework.io.formats.references import read_pair
from latticework.phones.pronouncer import Pronouncer
from latticework.text import breaks
from latticework.text.printed import read_printed, words_alone
from latticework.text.spoken import spoken_forms
from latticework.text.tags import check_tag

SPLINTERS = [
    *" \t\n\"',;:|.-_#@/\\()[]{}<>&*%$=+?!0aA词あ。，é²٣½—\xa0\xad\u0301\u2028\u2060\x1a\x1f\x85",
    *(
        "",
        "\n\n",
        "-1",
        "1e9",
        "nan",
        "inf",
        "9" * 30,
        "9" * 5000,
        "1,5",
        "00:",
        "-->",
        '""',
        ";;",
        "<v ",
        "</i>",
    ),
    *("{\\p1}", "\\N", "&#0;", "&#xd800;", "[00:01.00]", "Dr. ", "ANN: ", "-\n", "sep=", "item [", "null"),
]
VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    7,
    9e8,
    2**70,
    math.nan,
    math.inf,
    "",
    " ",
    "a b",
    "\n",
    "\ud800",
    [],
    [1],
    {},
]

PROSE = """ANN: Dr. Lee paid $3.50 (laughs) on 3/4/2021—at 10:30, in a light-
house of 1,250 m. [music] Chapter IV.

Speaker 2: “Why?” 1/2 of 20% ... 他说：三点。 <v Bo> l'eau 2nd 1990s -4°C
"""
SRT = """1
00:00:01,000 --> 00:00:02,500
<i>The keeper</i> climbed
{\\an8}the stairs.

2
00:00:03,000 --> 00:00:12,000 X1:4
BO: 灯塔 &amp; [music] lamp
"""
VTT = """WEBVTT

NOTE a remark

one
00:01.000 --> 00:02.500 align:left
<v Ann>The keeper</v> <00:02.000><v Bo>climbed

00:02.500 --> 00:04.000
The keeper climbed
the <ruby>灯<rt>deng</rt></ruby>
"""
ASS = """[Script Info]
[Events]
Format: Layer, Start, End, Style, Name, Text
Dialogue: 0,0:00:01.00,0:00:02.50,Default,Ann,{\\i1}The keeper\\Nclimbed, then
Dialogue: 1,0:00:02.00,0:00:04.00,Default,,{\\p1}m 0 0{\\p0}the stairs
"""
LRC = "[ti:Lamp]\n[offset:100]\n[00:01.00][00:09.00]The <00:01.50>keeper\n[00:03.00]\n[00:04.00]the stairs\n"
SBV = "0:00:01.000,0:00:02.500\nThe keeper[br]climbed\n\n0:00:03.000,0:00:04.000\nthe stairs\n"
CTM = ";; a note\nu1 A 0.5 0.25 red 0.9\nu1 B 0.6 1 fox\nu2 1 0 1 blue NA\n"
LEXICON = "read 0.5 R IY1 D\nread(2) 1.0 R EH1 D # past\nnew york\t1\tN UW Y\nl'\t0.2\tL\neau\t1\tOW\n"
TALK = lw.Transcript(
    "u1",
    6.0,
    "ANN: The keeper, 灯塔 never",
    (
        lw.Word("ANN:", None, None, 0.0, "unspoken", speaker="Ann", kind="label"),
        lw.Word("The", 0.5, 0.7, 0.9, phones=(lw.Phone("DH", 0.5, 0.7),), speaker="Ann"),
        lw.Word("keeper,", 0.7, 1.5, 0.4, speaker="Ann", heard="sleeper"),
        lw.Word("灯", 1.4, 2.0, 0.0, "estimated", speaker="Bo"),
        lw.Word("塔", 2.0, 2.5, 1.0, speaker="Bo"),
        lw.Word("never", None, None, 0.0, "unspoken"),
    ),
    (lw.Gap(3.0, 4.0, "and so on, and so forth"), lw.Gap(4.5, 5.0, "")),
    (("the keeper", -1.0),),
)


def spliced(content, rng):
    """Pieces of text, or of the content itself, in place of a few characters."""
    for _ in range(rng.choice([1, 1, 2, 5])):
        place, source = (rng.randint(0, len(content)) for _ in range(2))
        piece = content[source : source + rng.randrange(40)] if rng.random() < 0.2 else rng.choice(SPLINTERS)
        content = content[:place] + piece + content[place + rng.choice([0, 0, 1, 3, 20]) :]
    return content


def with_other_value(content, rng):
    """JSON in which one value, at any depth, is changed or gone."""
    document, places = json.loads(content), []
    for node in (nodes := [document]):
        places += [(node, key) for key in (node if isinstance(node, dict) else range(len(node)))]
        inner = node.values() if isinstance(node, dict) else node
        nodes += [each for each in inner if isinstance(each, dict | list)]
    node, key = rng.choice(places)
    if rng.random() < 0.1:
        del node[key]
    elif isinstance(node[key], str) and rng.random() < 0.5:
        node[key] = spliced(node[key], rng)
    else:
        node[key] = rng.choice(VALUES)
    return json.dumps(document)


def result(path):
    """Whatever is read can be written in each format."""
    for transcript in read_transcripts(path):
        for limits in {}, {"max_line_width": 9, "max_cue_seconds": 1}:
            for name, row in FORMATS.items():
                if not row.needs_audio and (row.has_cues or not limits):
                    encode(lw.render(transcript, name, **limits))
            slots, _ = page.slots_and_cues(transcript, CueLimits(**limits))
            "".join(page.paragraphs(slots))


def reference(path):
    (other := path.with_name("other.ctm")).write_text(CTM)
    read_pair(path, other, "utf-8")
    read_pair(path, path, "utf-8")


def table(path):
    with suppress(lw.LatticeworkError):
        reference(path)
    read_corpus(path)


def kaldi(path):
    path.with_name("wav.scp").write_text("r1 a.wav\nr2 b.wav\n")
    read_corpus(path.parent)


def lexicon(path):
    pronouncer = Pronouncer.of(known := lw.Lexicon.load(path))
    for word in [*known, *pronouncer.words(PROSE)]:
        pronouncer.pronounce(word, guess=False)


def tokens(path):
    vocabulary = lw.Vocabulary.load(path)
    vocabulary.text(range(len(vocabulary)))


def prose(path):
    text = path.read_text("utf-8")
    found = read_printed(text)
    assert "".join("".join(text[each.start : each.end] for each in found).split()) == "".join(text.split())
    breaks(text, [each[:2] for each in found])
    words_alone(text)
    words = ["", *(each.text for each in found), ""]
    for language in "en", ("de", "fr", "zh-TW", "ja", "ru", "sw")[len(text) % 6]:
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            spoken_forms(word, language, before, after)


def tag(path):
    check_tag(language := path.read_text("utf-8"))
    spoken_forms("21", language)


def samples(folder):
    """For the name of each file, its content and what uses it."""
    (folder / "own.vtt").write_text(VTT, "utf-8")
    as_json = partial(lw.render, format="json")
    tokenizer = {
        "model": {"vocab": {"Ġa": 0, "ä": 1, "b": 2}},
        "added_tokens": [{"id": 3, "content": "<pad>"}],
        "decoder": {"type": "ByteLevel"},
    }
    return {
        "a.srt": (SRT, result),
        "a.vtt": (VTT, result),
        "a.ass": (ASS, result),
        "a.lrc": (LRC, result),
        "a.sbv": (SBV, result),
        "a.ctm": (CTM, result),
        "a.TextGrid": (lw.render(TALK, "textgrid"), result),
        "words.json": (as_json(TALK), result),
        "cues.json": (as_json(lw.load(folder / "own.vtt")), result),
        "scored.json": (as_json(replace(TALK, gaps=())), reference),
        "a.stm": ("u1 A ann 0 2 <o,f0> { red / @ } (uh)\nu1 B bo 0 3 fox\nu2 1 bo 0.5 1 blue\n", reference),
        "a.trn": ("{ red / bed } (uh) fox (u1)\nblue jay (u2 -40)\n", reference),
        "ids.txt": ("u1 red fox\nspk/u2.wav blue jay\nu3\n", reference),
        "a.csv": ('file_name,offset,duration,text\nu1.wav,0,1.5,"red, ""fox"""\nu2.wav,,,blue\n', table),
        "a.tsv": ('client_id\tpath\tsentence\nc\tu1.mp3\t"red fox\nd\tu2.mp3\tblue\n', table),
        "metadata.csv": ('u1|"Red 1|"red one\nu2|Blue|blue\nu3|jay\n', table),
        "list.json": (
            '{"audio_filepath": "u1.wav", "offset": 1, "duration": 2, "text": "a", "speaker": 1}',
            table,
        ),
        "segments": ("u1 r1 0.5 2\nu2 r1 2 -1 0\nu3 r2 0 1\n", kaldi),
        "a.dict": (LEXICON, lexicon),
        "hot.txt": ('phrase,weight\n"Lee, Ann",2\nWeb 2.0;1,5\n灯塔：3\n# a note\n', lw.read_hotwords),
        "tokens.txt": ("<blk> 0\n▁a 1\n<0xE4> 2\n. 3\n#0 4\n", tokens),
        "a.vocab": ("<unk>\t0\n▁a\t-1.5\nb\t-2e-1\n", tokens),
        "vocab.json": ('{"<pad>": 0, "|": 1, "a": 2}', tokens),
        "tokenizer.json": (json.dumps(tokenizer), tokens),
        "prose.txt": (PROSE, prose),
        "tag.txt": ("de-CH", tag),
    }


def damaged(name, content, seed):
    rng = random.Random(seed)
    return (with_other_value if name.endswith(".json") and rng.random() < 0.8 else spliced)(content, rng)


def fuzz(folder, seeds):
    """How many files of each kind loaded."""
    loaded = {}
    for name, (content, use) in samples(folder).items():
        loaded[name] = 0
        for seed in seeds:
            (folder / name).write_bytes(encode(damaged(name, content, seed)))
            try:
                with suppress(lw.LatticeworkError):
                    use(folder / name)
                    loaded[name] += 1
            except Exception as error:
                error.add_note(f"in the trial of {name} with seed {seed}")
                raise
    return loaded


if __name__ == "__main__":
    logging.disable()
    trials, first = map(int, [*sys.argv[1:], 0][:2])
    with tempfile.TemporaryDirectory() as scratch:
        print(fuzz(Path(scratch), range(first, first + trials)))
