"""Texts as people write them, against planted speech."""

from dataclasses import replace

import numpy as np
import pytest
from reading import CHARACTERS, LETTERS, PIECES, assert_in_order, read, sentences, statuses, times, tokens_of

import latticework as lw
from latticework.pipeline.alignment import trust
from latticework.pipeline.alignment.pages import page_lines
from latticework.pipeline.cutting.planning import plan_clips

either_model = pytest.mark.parametrize("vocabulary", [LETTERS, PIECES], ids=["letters", "pieces"])
NEAR = 0.13  # the stand-in's spikes lie differently from a real model's


def word_count(*parts):
    return len(" ".join(parts).split())


@either_model
@pytest.mark.parametrize("place", [0, 2, 4], ids=["start", "middle", "end"])
@pytest.mark.parametrize(
    ("written", "said", "status"),
    [
        ("$25.50,", "twenty five dollars fifty", "a"),
        ("XJ-9", "x j nine", "a"),
        ("1,000,000", "a million", "a"),
        ("21st", "twenty first", "a"),
        ("&", "and", "a"),
        ("茶", "cha", "e"),
        ("?", "", "e"),
        ("—", "", "e"),
        ("🙂", "", "e"),
        ("“Café!”", "cafe", "a"),
        ("Cafe\u0301", "cafe", "a"),
        ("Œuvre", "oeuvre", "a"),
        ("well-known", "well known", "a"),
        ("isn’t", "isn't", "a"),
        ("Mr.", "mister", "a"),
        ("Dr.", "doctor", "a"),
        ("1455", "fourteen fifty five", "a"),
        ("3/4/1921", "march fourth nineteen twenty one", "a"),
        ("555-0123", "five five five oh one two three", "a"),
    ],
)
def test_words_return_as_written_and_cover_their_speech(vocabulary, place, written, said, status):
    others = ["People", "bought", "green", "apples"]
    words = [*others[:place], written, *others[place:]]
    reading = read(" ".join([*others[:place], said, *others[place:]]), vocabulary)
    result = reading.align(" ".join(words))
    assert [word.word for word in result.words] == words
    assert statuses(result) == "a" * place + status + "a" * (4 - place)
    assert result.gaps == ()
    assert all(word.confidence > 0.9 for word in result.words if word.status == "aligned")
    assert_in_order(result)
    own = range(place, place + len(reading.spans) - 4)
    found = times(result.words)
    assert np.delete(found, place, 0) == pytest.approx(np.delete(reading.spans, own, 0), abs=NEAR)
    if said:
        assert found[place] == pytest.approx([reading.spans[own[0], 0], reading.spans[own[-1], 1]], abs=NEAR)
    else:
        assert np.diff(found[place]) < 0.02


@either_model
def test_numbers_in_a_row_share_their_speech(vocabulary):
    reading = read("dial seven three . nineteen eighty four now", vocabulary)
    spans = reading.spans
    expected = [*spans[:3], (spans[3, 0], spans[5, 1]), spans[6]]
    assert times(reading.align("Dial 7 3 1984 now").words) == pytest.approx(np.array(expected), abs=NEAR)


@either_model
def test_a_number_does_not_swallow_the_speech_that_follows_it(vocabulary):
    extra = "nobody wrote down these words at all"
    reading = read(f"it happened in nineteen ten . {extra} . then we left", vocabulary)
    result = reading.align("It happened in 1910. Then we left.")
    assert result.words[3].end == pytest.approx(reading.spans[4, 1], abs=NEAR)
    assert [gap.text.lower() for gap in result.gaps] == [extra]


def test_a_page_number_and_a_translation_were_not_read():
    result = read("it was dark . we went home").align("17\n\nIt was dark.\n天黑了。\nWe went home.\n\n18")
    assert statuses(result) == "u" + "aaa" + "uuu" + "aaa" + "u"


def test_a_word_that_the_model_misses_is_put_on_its_sound():
    reading = read("3s we counted 1s! sheep 3s")
    for missed in "347", "eleven":
        result = reading.align(f"We counted {missed} sheep")
        assert statuses(result) == "aaea"
        assert times(result.words) == pytest.approx(reading.spans, abs=NEAR)


@either_model
def test_headings_and_marks_that_were_not_read(vocabulary):
    result = read("it was dark . we went home", vocabulary).align(
        "CHAPTER 12 — THE NIGHT\n\n— It was dark ?\n\n[Illustration: a house]\n\nWe went quickly home."
    )
    assert statuses(result) == "uuuuu" + "eaaae" + "uuu" + "aaua"
    assert_in_order(result)


@either_model
@pytest.mark.parametrize("count", [8, 150], ids=["short", "anchored"])
def test_speech_before_inside_and_after_the_text_is_a_gap(vocabulary, count):
    spoken = sentences(count)
    reading = read(" ".join(spoken), vocabulary)
    whole, result = reading.align(" ".join(spoken)), reading.align(" ".join(spoken[1:4] + spoken[5:-1]))
    edges = np.cumsum([0, *map(word_count, spoken)])
    missing = [range(edges[n], edges[n + 1]) for n in (0, 4, count - 1)]
    assert np.array_equal(times(result.words), np.delete(times(whole.words), np.concatenate(missing), 0))
    assert [gap.text.lower() + "." for gap in result.gaps] == [spoken[0], spoken[4], spoken[-1]]
    expected = [(whole.words[words[0]].start, whole.words[words[-1]].end) for words in missing]
    assert times(result.gaps) == pytest.approx(np.array(expected), abs=0.01)
    assert trust(result) < trust(whole) == pytest.approx(1, abs=0.01)


@either_model
@pytest.mark.parametrize(("first", "total"), [(0, 100), (45, 100), (90, 100), (700, 1500)])
def test_a_chapter_is_found_in_its_book(vocabulary, first, total):
    book = sentences(total)
    chapter = book[first : first + 10]
    reading = read(" ".join(chapter), vocabulary)
    result = reading.align("\n".join(book))
    before, inside = word_count(*book[:first]), word_count(*chapter)
    assert statuses(result) == ("u" * before + "a" * inside).ljust(len(result.words), "u")
    assert result.words[before : before + inside] == reading.align(" ".join(chapter)).words


def test_a_long_stretch_of_other_speech_in_place_of_other_text():
    opening, closing, said, written = (sentences(n, seed) for seed, n in enumerate([10, 10, 80, 60]))
    result = read(" ".join(opening + said + closing)).align(" ".join(opening + written + closing))
    assert statuses(result) == "a" * word_count(*opening) + "u" * word_count(*written) + "a" * word_count(
        *closing
    )
    assert " ".join(gap.text for gap in result.gaps) == " ".join(said).upper().replace(".", "")


@either_model
@pytest.mark.parametrize("seconds", [60, 300])
def test_a_long_silence_only_shifts_what_follows(vocabulary, seconds):
    spoken = sentences(135)
    text, half = " ".join(spoken), word_count(*spoken[:60])
    plain = read(text, vocabulary, errors=0.03)
    assert plain.emissions.duration > 590
    paused = read(" ".join([*spoken[:60], f"{seconds}s", *spoken[60:]]), vocabulary, errors=0.03).align(text)
    expected = times(plain.align(text).words)
    expected[half:] += seconds
    assert times(paused.words) == pytest.approx(expected, abs=0.006)
    assert paused.gaps == ()


STUTTER = "Upghpb shc teiyfi lptpeo shc shc ei ylu shc mt ttmsrr cdd shhipndn ngpo shhipndn pr fbyehm."


@pytest.mark.parametrize(
    "text", [sentences(1) * 200, [STUTTER] * 200, ["la la la la la la."] * 300, sentences(7) * 40]
)
def test_a_text_of_nothing_but_repeats(text):
    reading = read(" ".join(text))
    assert times(reading.align(" ".join(text)).words) == pytest.approx(reading.spans, abs=NEAR)


@pytest.mark.parametrize("sung", [range(0, 4), range(2, 5), range(7, 10)])
def test_a_refrain_is_taken_from_the_verses_that_were_sung(sung):
    refrain = " ".join(sentences(5, seed=99))
    verses = [" ".join([refrain, *sentences(4, seed)]) for seed in range(10)]
    result = read(" ".join(verses[n] for n in sung)).align("\n\n".join(verses))
    assert statuses(result) == "".join("ua"[n in sung] * word_count(verses[n]) for n in range(10))


def test_a_false_start_is_a_gap_and_the_sentence_stays_whole():
    spoken = sentences(30)
    slip = " ".join(spoken[15].split()[:-1])
    result = read(" ".join([*spoken[:15], slip, ".", *spoken[15:]])).align(" ".join(spoken))
    assert [gap.text.lower() for gap in result.gaps] == [slip]
    assert result.gaps[0].end < result.words[word_count(*spoken[:15])].start


@pytest.mark.parametrize(("vocabulary", "errors"), [(LETTERS, 0.25), (PIECES, 0.2)])
def test_poorly_heard_speech_is_aligned_with_less_confidence(vocabulary, errors):
    text = " ".join(sentences(100))
    reading = read(text, vocabulary, errors)
    result = reading.align(text)
    assert np.mean(np.abs(times(result.words) - reading.spans).max(axis=1) < NEAR) > 0.98
    right = np.mean(
        [(1 - errors) ** len([*tokens_of(word, vocabulary)]) for word in text.replace(".", "").split()]
    )
    assert trust(result) == pytest.approx(right, abs=0.06)


@either_model
@pytest.mark.parametrize("frames", [1, 7, 100])
def test_any_chunking_equals_one_chunk(vocabulary, frames):
    spoken = sentences(4)
    reading = read(" ".join(spoken), vocabulary, errors=0.1)
    reading.emissions.log_probs[1::5] = reading.emissions.log_probs[:-1:5]  # some spikes last two frames
    assert reading.align(" ".join(spoken[1:]), frames) == reading.align(" ".join(spoken[1:]))


@pytest.mark.parametrize(
    ("said", "written"), [("a", "A"), ("ate", "Eight."), ("seven", "7"), ("o", "Oh!"), ("e", "0")]
)
def test_one_word(said, written):
    reading = read(said)
    assert times(reading.align(written).words) == pytest.approx(reading.spans, abs=NEAR)


@pytest.mark.parametrize("acronym", ["1s!", "国 的 了"], ids=["not heard", "heard as characters"])
def test_chinese_is_split_by_character_and_an_acronym_is_one_word(acronym):
    reading = read(f"他 说 . 我 国 {acronym} 增 长 百 分 之 三 点 五 . 你 好 吗", CHARACTERS)
    text = "他说：“我国GDP增长3.5%。”你好吗？"
    result = reading.align(text)
    assert result.text == text
    assert "|".join(word.word for word in result.words) == "他|说：|“我|国|GDP|增|长|3.5%。”|你|好|吗？"
    assert statuses(result) == "aaaaeaaaaaa"
    spans, found = reading.spans, times(result.words)
    assert found[4] == pytest.approx([spans[4, 0], spans[-12, 1]], abs=NEAR)
    assert found[7] == pytest.approx([spans[-9, 0], spans[-4, 1]], abs=NEAR)


def test_long_chinese_with_half_the_characters_misheard_and_both_kinds_of_mismatch():
    rng = np.random.default_rng(0)
    lines = ["".join(CHARACTERS.tokens[1 + n % 2000] for n in rng.zipf(1.1, 20)) for _ in range(61)]
    reading = read(" . ".join(" ".join(line) for line in lines[:60]), CHARACTERS, errors=0.5)
    result = reading.align("。".join([*lines[:20], *lines[21:40], lines[60], *lines[40:60]]))
    assert statuses(result) == "a" * 780 + "u" * 20 + "a" * 400
    assert times(result.gaps) == pytest.approx(
        np.array([[reading.spans[400, 0], reading.spans[419, 1]]]), abs=NEAR
    )


def test_a_clip_of_one_word_that_the_model_misses_is_estimated():
    reading = read("1s!")
    whole = reading.emissions
    clip = replace(whole, log_probs=whole.log_probs[20:90], loudness=whole.loudness[80:360], samples=22_400)
    result = replace(reading, emissions=clip).align("Eight!")
    assert statuses(result) == "e"
    assert times(result.words) == pytest.approx(np.array([[0.2, 1.2]]), abs=0.1)
    with pytest.raises(lw.LatticeworkError, match="hears no speech"):
        replace(reading, emissions=clip).align("A whole sentence cannot have been missed.")


@either_model
@pytest.mark.parametrize(("said", "written"), [(1, 1), (1, 300), (100, 1), (100, 100)])
def test_the_wrong_text_is_refused(vocabulary, said, written):
    with pytest.raises(lw.LatticeworkError, match="the text does not match the recording"):
        read(" ".join(sentences(said, 1)), vocabulary).align(" ".join(sentences(written, 2)))


@pytest.mark.parametrize(
    ("vocabulary", "speech", "text", "cause"),
    [
        (LETTERS, "hello", " \n", "the text is empty$"),
        (LETTERS, "hello", "?! —", "empty but for punctuation"),
        (LETTERS, "hello", "WEBVTT\n", "the text is empty"),
        (LETTERS, "hello", "你好吗 OK", "mostly in Chinese script.*--model"),
        (PIECES, "hello", "Привет, мир", "mostly in Cyrillic script"),
        (CHARACTERS, "你 好", "Hello there", "mostly in Latin script.*wav2vec2-base-960h"),
        (LETTERS, "2s", "hello", "hears no speech"),
    ],
)
def test_bad_input_names_its_cause(vocabulary, speech, text, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        read(speech, vocabulary).align(text)


@pytest.mark.parametrize("seed", range(60))
def test_any_jumble_gives_every_word_in_order(seed):
    rng = np.random.default_rng(seed)
    spoken = " ".join(sentences(2, seed)).split()
    written = [word for word in spoken if rng.random() > 0.1]
    for oddity in rng.choice(
        ["?", "—", "12", "$", "\n\n", "♪", "é", "中", "x" * 12, "I", "\u200b", "’"], seed % 15
    ):
        written.insert(rng.integers(len(written) + 1), oddity)
    for sound in rng.choice(["1s!", "3s", "um"], seed % 3):
        spoken.insert(rng.integers(len(spoken) + 1), sound)
    text = " ".join(written)
    result = read(" ".join(spoken), [LETTERS, PIECES][seed % 2], errors=0.1).align(text)
    assert [word.word for word in result.words] == text.split()
    assert all((word.start is None) == (word.status == "unspoken") for word in result.words)
    assert all(0 <= word.confidence <= 1 for word in result.words)
    assert_in_order(result)


BOOK = """The keeper climbed the stairs before dark, and from the top of the
light-

\f12   THE STORM

house she could see the boats,¹ which were coming home one after
13
another in the rain. She lit the lamp and waited for the

THE STORM

- 14 -

THE STORM

wind to drop."""


def test_page_numbers_running_heads_and_footnote_marks_are_not_read():
    said = (
        "the keeper climbed the stairs before dark and from the top of the lighthouse she could see the "
        "boats which were coming home one after another in the rain . she lit the lamp and waited for the "
        "wind to drop"
    )
    result = read(said).align(BOOK)
    unread = [word for word in result.words if word.status != "aligned"]
    assert " ".join(word.word for word in unread) == "12 THE STORM 13 THE STORM - 14 - THE STORM"
    assert {word.kind for word in unread} == {"tag"} and trust(result) > 0.95
    assert [clip.text for clip in plan_clips(result, 1, 20)] == [
        "The keeper climbed the stairs before dark, and from the top of the lighthouse she could see the "
        "boats, which were coming home one after another in the rain.",
        "She lit the lamp and waited for the wind to drop.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "1455",
        "\n".join(map(str, range(100))),
        "It was printed in\n1455\nand has never been surpassed, as all who have seen it will agree.",
        "WE MET IN ROOM 12\nAND TALKED FOR A LONG TIME ABOUT WHAT WE HAD SEEN ON THE WAY\nTO ROOM 13",
    ],
)
def test_other_numbers_are_no_page_numbers(text):
    assert page_lines(text) == []
