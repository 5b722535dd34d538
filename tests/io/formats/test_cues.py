"""The rules for new cues, as pysubs2 reads them."""

import random
import re
from dataclasses import replace
from itertools import pairwise

import pysubs2
import pytest
from transcripts import CROSSTALK, UNSPOKEN, transcript

import latticework as lw
from latticework.io.formats.cues import columns
from latticework.text.printed import HYPHENS


def events(result, format="srt", **limits):
    return pysubs2.SSAFile.from_string(lw.render(result, format, **limits), format).events


def texts(result, format="srt", **limits):
    return [event.plaintext for event in events(result, format, **limits)]


def lines(text, **limits):
    return "\n".join(texts(transcript(text), **limits)).split("\n")


@pytest.mark.parametrize("format", ["srt", "vtt", "ass"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One\n\nMr. Lee came.\nDid he\nsit? Yes.", ["One", "Mr. Lee came.", "Did he sit?", "Yes."]),
        ("他说：“我国GDP增长了。”你好吗？好！", ["他说：“我国GDP增长了。”", "你好吗？", "好！"]),
        ("The end.\n\n* * *\n\nMore.", ["The end. * * *", "More."]),
    ],
)
def test_cues_break_at_sentences(format, text, expected):
    assert texts(transcript(text), format) == expected


def test_cues_break_at_pauses_and_leave_out_what_was_not_read():
    result = transcript(
        "we sat and all waited alone. then left", pauses={"and": 2}, changes={"alone.": UNSPOKEN}
    )
    cues = [(event.start, event.end, event.text) for event in events(result)]
    assert cues == [(0, 840, "we sat"), (2600, 3500, "and all waited"), (3500, 4340, "then left")]


def test_a_stop_before_a_small_letter_ends_a_cue_if_a_pause_follows():
    text = "So we begin. right, it is approx. ten. Or misc. things."
    expected = ["So we begin.", "right, it is approx. ten.", "Or misc. things."]
    assert texts(transcript(text, pauses={"right,": 0.4, "ten.": 0.4})) == expected


def test_a_short_pause_ends_a_cue_only_where_the_text_has_no_stops():
    for text, count in ("we sat and waited", 2), ("We sat and waited.", 1):
        assert len(events(transcript(text, pauses={"and": 0.6}))) == count


@pytest.mark.parametrize(("pause", "end"), [(3, 840), (0.9, 1117), (0.55, 840)])
def test_a_short_cue_stays_on_into_the_silence_and_a_flicker_is_closed(pause, end):
    assert events(transcript("No. Then we go home.", pauses={"Then": pause}))[0].end == end


def test_fast_speech_stays_until_it_is_read_but_not_past_the_recording():
    fast = transcript("Extraordinarily uncharacteristic!", 0.2)
    assert events(fast)[0].end == pytest.approx(33_000 / 17, abs=10)
    assert events(replace(fast, duration=1.0))[0].end == 1000


def test_a_sentence_that_would_only_flash_shares_a_cue():
    assert texts(transcript("No. We go home. It is late now.")) == ["No. We go home.", "It is late now."]


@pytest.mark.parametrize(
    "expected",
    [
        "Nobody wanted to climb\nthe lighthouse that evening",
        "When the rain stopped,\nwe all walked down towards the harbour.",
        "They carried the heavy boxes upstairs\nand locked every door behind them.",
        "No, nobody wanted to climb\nthe lighthouse that evening.",
    ],
)
def test_lines_break_at_clauses_then_phrases_and_are_balanced(expected):
    assert texts(transcript(expected.replace("\n", " "))) == [expected]


@pytest.mark.parametrize(
    "bound",
    [
        "Dr. Okafor",
        "J. K. Marsh",
        "No. 7",
        "approx. nine",
        "12 500 000",
        "twenty one",
        "$ 40",
        "quoi ?",
        "« oui »",
    ],
)
def test_what_belongs_together_is_never_parted(bound):
    for count in range(1, 20):
        assert any(
            bound in line for line in lines(f"Then {'word ' * count}{bound} {'more ' * (20 - count)}end.")
        )


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        (
            "我们昨天下午在图书馆里讨论了二〇二一年的经济问题，「结果」增长百分之三十五。",
            ["图书馆", "二〇二一年", "经济", "百分之三十五"],
        ),
        (
            "きょうは図書館でコンピューターをつかって、ちょっとしらべものをしました。",
            ["図書館", "コンピューター", "ちょっと"],
        ),
    ],
)
def test_unspaced_lines_break_between_words_and_begin_with_no_closing_mark(text, whole):
    for width in range(20, 44, 2):
        found = lines(text, max_line_width=width)
        assert "".join(found) == text
        assert not [line for line in found if line[0] in "，。、」ーっょ" or line[-1] == "「"]
        assert all(any(word in line for line in found) for word in whole)


@pytest.mark.parametrize("seed", range(30))
def test_limits_hold_on_any_speech(seed):
    rng = random.Random(seed)
    width, count, seconds = rng.choice([(42, 2, 7), (20, 1, 3), (30, 3, 4.5), (12, 2, 1), (60, 5, 20)])
    words, now = [], 0.0
    for _ in range(150):
        word = "".join(rng.choices("aeiklmnst", k=rng.randint(1, 10))) + rng.choice([*[""] * 9, ",", "?"])
        now += rng.choice([0, 0, 0, 0, 0, 0.1, 0.5, 2, -0.2 * (seed % 2) * (now > 1)])
        speaker = rng.choice("AAAAAB") if seed % 2 else None
        words.append(lw.Word(word, now, now := now + rng.uniform(0.21, 0.6), 1.0, speaker=speaker))
    result = lw.Transcript("x", now + 5, " ".join(word.word for word in words), tuple(words))
    cues = events(result, "ass", max_line_width=width, max_lines=count, max_cue_seconds=seconds)
    for speaker in {word.speaker for word in words}:
        shown = " ".join(cue.plaintext for cue in cues if cue.name == (speaker or "")).split()
        assert shown == [word.word for word in words if word.speaker == speaker]
    for cue, following in pairwise(cues):
        assert 0 < cue.duration <= 1000 * seconds + 10
        assert cue.end <= following.start
        assert cue.duration >= 5000 / 6 or cue.end == following.start
        assert cue.plaintext.count("\n") < count
        assert max(map(columns, cue.plaintext.split("\n"))) <= width


@pytest.mark.parametrize(
    ("text", "width"), [("the keeper lit his lamp " * 60, 42), ("很长的一句话，没有句号" * 50, 21)]
)
def test_endless_sentences_make_no_scraps(text, width):
    cues = events(transcript(text))
    assert max(len(line) for cue in cues for line in cue.plaintext.split("\n")) <= width
    assert all(1000 < cue.duration <= 7000 for cue in cues)
    assert "".join("".join(cue.plaintext.split()) for cue in cues) == text.replace(" ", "")


def test_the_width_holds_for_lrc_which_has_one_line():
    lrc = lw.render(transcript("the keeper lit his lamp " * 9), "lrc", max_line_width=24)
    assert max(len(line.partition("]")[2]) for line in lrc.split("\n")) <= 24


def test_a_new_speaker_starts_a_cue_with_a_voice_and_labels_are_left_out():
    said = {"ANN:": UNSPOKEN | {"kind": "label"}, "so": {"speaker": "Ann"}, "yes": {"speaker": "B<o>"}}
    found = re.findall(r"-->.*\n(.*)", lw.render(transcript("ANN: so so yes", changes=said), "vtt"))
    assert found == ["<v Ann>so so", "<v B&lt;o&gt;>yes"]


def test_two_who_talk_at_once_take_turns_on_the_screen():
    cues = events(CROSSTALK, "ass")
    assert [(cue.name, cue.text) for cue in cues] == [("1", "we could paint it blue"), ("2", "no not blue")]
    assert all(cue.duration >= 840 for cue in cues)


def test_words_are_found_past_labels_and_across_the_ends_of_lines():
    words = transcript("I saw remarkable well-known 2 things").words
    result = lw.Transcript(
        "x", 9.0, "INES: [I think] I saw remark-\nable well-\nknown\nSpeaker 2: 2 things", words
    )
    assert [result.text[start:end] for start, end in result.word_spans()][2:4] == [
        "remark-\nable",
        "well-\nknown",
    ]
    assert [start for start, _ in result.word_spans()][::4] == [16, 58]
    assert " ".join(texts(result)).split() == [word.word for word in words]


@pytest.mark.parametrize(
    "limits",
    [{"max_lines": 0}, {"max_line_width": 2.5}, {"max_cue_seconds": float("nan")}, {"max_lines": "2"}],
)
def test_bad_limits_are_named(limits):
    with pytest.raises(lw.LatticeworkError, match=f"{next(iter(limits))} must be"):
        lw.render(transcript("a"), "srt", **limits)


@pytest.mark.parametrize("hyphen", HYPHENS)
def test_a_word_is_found_across_any_hyphen_that_breaks_it(hyphen):
    assert texts(replace(transcript("a lighthouse"), text=f"a light{hyphen}\nhouse")) == ["a lighthouse"]
