"""The page in headless Chromium."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from transcripts import CROSSTALK, UNSPOKEN

import latticework as lw
from latticework.io.formats import parse_text
from latticework.io.formats.page.sound import DELAY_SECONDS, FRAME_SECONDS
from latticework.io.formats.subtitles import parse_subtitles, transcript_of
from latticework.text import word_spans

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
expect = playwright.expect
expect.set_options(timeout=20_000)

HOSTILE = r"""<script>alert(1)</script> </script> <!-- --> "x" ' {\an8} \N &amp; $text $sound <img src=x>"""


def transcript(text, seconds=1.0, **changes):
    """Word i begins at i × `seconds`."""
    written = [text[start:end] for start, end in word_spans(text)]
    words = (lw.Word(word, i * seconds, (i + 0.6) * seconds, 1.0) for i, word in enumerate(written))
    words = tuple(replace(word, **changes.get(word.word, {})) for word in words)
    return lw.Transcript("talk", len(words) * seconds, text, words)


DAMAGED = replace(
    transcript(
        "one two three four five\n\nsix seven eight nine ten eleven",
        2.0,
        two={"confidence": 0.2},
        four=UNSPOKEN,
        five=UNSPOKEN,
        ten={"status": "estimated"},
    ),
    gaps=(lw.Gap(13.3, 13.9, "well"),),
)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Open a transcript's page. The test fails if the page logs, raises, alerts or requests anything."""
    complaints, pages = [], []

    def open_page(transcript, **options):
        path = tmp_path / "page.html"
        lw.save(transcript, path, audio=np.zeros(round(transcript.duration * 16000)), sample_rate=16000)
        pages.append(page := browser.new_page(**options))
        for event in ("console", "pageerror"):
            page.on(event, lambda what: complaints.append(what))
        page.on("dialog", lambda box: box.accept() if box.type == "beforeunload" else complaints.append(box))
        page.on("request", lambda r: r.url.startswith(("blob:", path.as_uri())) or complaints.append(r.url))
        page.goto(path.as_uri())
        expect(page.locator("audio")).to_have_js_property("readyState", 4)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints


def lit(page):
    return page.locator("[aria-current]")


def sought(page, action):
    """The time that an action goes to, before playing has moved it on."""
    page.evaluate("audio.playbackRate = 0")
    action()
    return page.evaluate("audio.currentTime") - DELAY_SECONDS


def choose(page, word):
    """Click a word, with the sound held still."""
    sought(page, page.locator("main").get_by_text(word, exact=True).click)


def enter(page, key, text):
    page.keyboard.press(key)
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def text_of(page):
    return " ".join(page.locator("main").text_content().split())


def saved(page, format):
    """The file that the page saves."""
    page.get_by_text("Save", exact=True).click()
    with page.expect_download() as download:
        page.locator(f"[data-format={format}]").click()
    return download.value.path()


def timed(result):
    return [(word.word, start, end) for start, end, word in result.timed_words()]


def frame_before(time):
    return pytest.approx(time - FRAME_SECONDS / 2, abs=FRAME_SECONDS / 2 + 0.002)


def test_a_click_plays_from_the_word_to_the_end(show):
    page = show(DAMAGED)
    assert sought(page, page.locator("main").get_by_text("eight").click) == frame_before(14)
    expect(lit(page)).to_have_text("eight")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    page.evaluate("audio.playbackRate = 16")
    expect(page.locator("audio")).to_have_js_property("ended", True)
    expect(page.locator("#clock")).to_have_text("0:22 / 0:22")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_the_light_follows_playing(show):
    words = (lw.Word("one", 0, 0.2, 1.0), lw.Word("two", 0.2, 60, 1.0))
    page = show(lw.Transcript("talk", 60.0, "one two", words))
    expect(lit(page)).to_have_text("one")
    page.keyboard.press("Space")
    expect(lit(page)).to_have_text("two")


def test_keys_move_by_words_paragraphs_and_seconds(show):
    page = show(DAMAGED)
    steps = [("ArrowRight", "two"), ("ArrowRight", "three"), ("ArrowRight", "six"), ("ArrowLeft", "three")]
    for key, word in [
        *steps,
        ("Shift+ArrowRight", "six"),
        ("l", "eight"),
        ("j", "six"),
        ("Shift+ArrowLeft", "one"),
    ]:
        page.keyboard.press(key)
        expect(lit(page)).to_have_text(word)
    page.evaluate("audio.playbackRate = 0")
    for paused in (False, True):
        page.keyboard.press("Space")
        expect(page.locator("audio")).to_have_js_property("paused", paused)


def test_a_key_visits_each_place_to_check(show):
    page = show(DAMAGED)
    expect(page.get_by_role("status")).to_have_text("4 places to check")
    places = [("n", "two", 2), ("n", "four", 5.2), ("n", "well", 13.3), ("n", "ten", 18), ("n", "two", 2)]
    for key, word, start in [*places, ("p", "ten", 18), ("Shift+N", "well", 13.3)]:
        assert sought(page, lambda key=key: page.keyboard.press(key)) == frame_before(start - 0.5)
        expect(page.locator(".chosen")).to_have_text(word)
    expect(page.get_by_role("status")).to_have_text("3 of 4: Said, but not in the text")
    page.locator("#position").fill("4")
    page.keyboard.press("n")
    expect(page.locator(".chosen")).to_have_text("four")


def test_a_phone_needs_no_sideways_scrolling_and_finds_a_far_place(show):
    long = transcript("x" * 200 + " word" * 3000 + " odd" + " word" * 300, 0.02, odd={"confidence": 0.1})
    page = show(replace(long, id="name" * 40), viewport={"width": 320, "height": 640}, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    sought(page, page.get_by_role("button", name="Next").tap)
    expect(page.locator(".chosen")).to_be_in_viewport(ratio=1)


def test_hostile_words_stay_text(show):
    page = show(replace(transcript(HOSTILE), id=f"</title>{HOSTILE}", gaps=(lw.Gap(50, 51, HOSTILE),)))
    assert page.locator("p").all_text_contents() == [HOSTILE, HOSTILE]
    assert page.title() == page.locator("h1").text_content() == f"</title>{HOSTILE}"


WRAPPED = "a line that some program has wrapped at the edge of its window"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("他说：“我国GDP增长了。”\n你好吗？", ["他说：“我国GDP增长了。”", "你好吗？"]),
        ("很长的一句话" * 6 + "\n没有完。", ["很长的一句话" * 6 + "没有完。"]),
        (
            f"Roses are red,\nviolets  blue.\n \n{WRAPPED}\nends.",
            ["Roses are red,\nviolets blue.", f"{WRAPPED} ends."],
        ),
        ("so " * 59 + "far. " + "on " * 59 + "end", ["so " * 59 + "far.", "on " * 59 + "end"]),
        ("", []),
    ],
)
def test_the_text_keeps_its_form(show, text, expected):
    assert show(transcript(text, 0.1)).locator("p").all_inner_texts() == expected


def test_places_that_lie_close_together_are_each_visited_once(show):
    odd = {f"w{i}": {"confidence": 0.1} if i % 4 else UNSPOKEN for i in range(20) if i % 4 != 3}
    odd |= {f"w{i}": {"status": "estimated"} for i in range(2, 20, 4)}
    page = show(transcript(" ".join(f"w{i}" for i in range(60)), 0.05, **odd))
    for key, order in ("n", sorted(odd, key=lambda word: int(word[1:]))), ("p", ["w17", "w16", "w14"]):
        for index, word in enumerate(order):
            page.keyboard.press(key)
            if index % 3 == 0:  # the others are left while they play
                expect(page.locator("audio")).to_have_js_property("paused", True)
            assert page.locator(".chosen").text_content() == word


def test_the_status_names_the_place_that_plays(show):
    page = show(DAMAGED)
    page.keyboard.press("n")
    expect(page.locator("audio")).to_have_js_property("paused", True)
    sought(page, lambda: page.keyboard.press("Space"))
    for time, status in (13.5, "3 of 4: Said"), (16.5, "4 places to check"), (18.2, "4 of 4: Estimated"):
        page.evaluate(f"audio.currentTime = {time + DELAY_SECONDS}")  # as playing does, with no jump
        expect(page.get_by_role("status")).to_contain_text(status)


def test_the_player_can_be_followed_through_a_long_gap(show):
    gaps = lw.Gap(2, 122, " ".join(f"g{i}" for i in range(100, 340))), lw.Gap(130, 190, "")
    page = show(replace(transcript("one two"), duration=200.0, gaps=gaps))
    page.locator("#position").fill("92.2")
    expect(lit(page)).to_have_text("g280")
    expect(lit(page)).to_be_in_viewport()
    page.locator("#position").fill("162")
    expect(lit(page)).to_have_attribute("data-start", "160.000")


def test_the_keys_work_after_the_speed_menu(show):
    page = show(DAMAGED)
    page.get_by_label("Speed").focus()
    page.get_by_label("Speed").select_option("0.5")
    page.keyboard.press("ArrowRight")
    expect(lit(page)).to_have_text("two")
    page.keyboard.press("Space")
    expect(page.locator("audio")).to_have_js_property("paused", False)
    expect(page.locator("audio")).to_have_js_property("playbackRate", 0.5)


def test_letter_keys_work_in_any_layout(show):
    page = show(DAMAGED)
    page.evaluate("audio.playbackRate = 0")
    keys = [("т", "KeyN", "two"), ("Process", "KeyN", "four"), ("π", "KeyP", "two"), ("n", "KeyL", "four")]
    for key, code, word in keys:  # Russian, a Chinese input method, Greek and Dvorak
        page.dispatch_event("body", "keydown", {"key": key, "code": code})
        expect(page.locator(".chosen")).to_have_text(word)


def test_every_edit_by_keyboard_with_its_times_and_undo(show):
    page = show(DAMAGED)
    before = text_of(page)
    sought(page, lambda: page.keyboard.press("n"))
    enter(page, "Enter", "too")
    for key in "ncnt":  # the unspoken words are checked, and the gap is taken
        page.keyboard.press(key)
    choose(page, "eight")
    enter(page, "Enter", "ate it")
    choose(page, "nine")
    enter(page, "i", "or")
    choose(page, "eleven")
    page.keyboard.press("Delete")
    after = "one too three four five six seven well ate it nine or ten"
    assert text_of(page) == after
    expect(page.get_by_role("status")).to_have_text("4 of 4: Estimated times")

    result = lw.load(saved(page, "json"))
    assert (result.text, result.gaps) == (after.replace("five ", "five\n\n"), ())
    assert timed(result)[1] == ("too", 2, 3.2)
    shared = [("ate", 14, 14.686), ("it", 14.686, 15.2), ("nine", 16, 17.2), ("or", 17.2, 17.7)]
    assert timed(result)[5:10] == [("well", 13.3, 13.9), *shared]
    assert [word.checked for word in result.words[:5]] == [False, True, False, True, True]
    assert saved(page, "txt").read_text() == parse_text(saved(page, "json").read_text())[0] + "\n"
    cues = parse_subtitles(saved(page, "srt").read_text()).cues
    assert " ".join(cue.text for cue in cues).split() == after.replace("four five", "").split()
    assert all(cue.start < cue.end <= following.start for cue, following in pairwise(cues))

    for key, text in ("Control+z", before), ("Control+y", after):
        for _ in range(6):
            page.keyboard.press(key)
        assert text_of(page) == text


def test_every_edit_by_touch(show):
    page = show(DAMAGED, viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
    steps = [("one", "Correct", "won"), ("three", "Insert", "more"), ("six", "Delete", "")]
    for word, button, typed in [
        *steps,
        ("well", "Take heard", ""),
        ("two", "Checked", ""),
        ("nine", "Delete", ""),
    ]:
        sought(page, page.locator("main").get_by_text(word, exact=True).tap)
        page.get_by_role("button", name=button).tap()
        if typed:
            page.keyboard.insert_text(typed)
            page.locator("h1").tap()
    page.get_by_role("button", name="Undo").tap()
    result = lw.load(saved(page, "json"))
    assert result.text == "won two three more four five\n\nseven well eight nine ten eleven"
    assert result.words[1].checked


def test_edits_survive_a_reload_and_closing_warns_until_they_are_saved(show):
    page, warnings = show(DAMAGED), []
    page.on("dialog", lambda box: warnings.append(box.type))
    choose(page, "one")
    enter(page, "Enter", "won")
    page.reload()
    assert (text_of(page)[:7], warnings) == ("won two", ["beforeunload"])
    saved(page, "srt")
    page.reload()
    assert (text_of(page)[:7], warnings) == ("won two", ["beforeunload"])
    page.keyboard.press("Control+z")
    assert text_of(page)[:7] == "one two"


TALK = replace(
    transcript(
        f"ANN: Dr. Lee saw  the block by the long-\nlost road to the harbour, 好。你好！\n\n"
        f"[wind] {HOSTILE}\n",
        0.4,
        block={"heard": "b<lock>s", "confidence": 0.3},
        **{"ANN:": UNSPOKEN | {"kind": "label"}, "[wind]": UNSPOKEN | {"kind": "tag"}},
    ),
    gaps=(lw.Gap(7.5, 7.7, "so so", ((7.5, 7.6), (7.6, 7.7))),),
)
TALK = replace(
    TALK, words=tuple(replace(word, speaker="Ann" if i < 16 else "<Bo>") for i, word in enumerate(TALK.words))
)


def test_with_no_edits_the_page_saves_what_python_writes(show):
    page = show(TALK)
    for format in ("srt", "vtt", "txt"):
        assert saved(page, format).read_text("utf-8") == lw.render(TALK, format)
    assert json.loads(saved(page, "json").read_bytes()) == json.loads(lw.render(TALK, "json"))


def test_speakers_and_what_was_heard_are_shown_and_kept(show):
    page = show(TALK)
    assert page.locator(".label, h2").all_text_contents() == ["ANN:", "<Bo>"]
    assert "b<lock>s" in page.locator("mark").evaluate("word => getComputedStyle(word, '::after').content")
    sought(page, lambda: page.keyboard.press("n"))
    expect(page.get_by_role("status")).to_contain_text("Heard: “b<lock>s”")
    page.keyboard.press("t")
    assert saved(page, "vtt").read_text("utf-8") == lw.render(TALK, "vtt").replace("block", "b&lt;lock&gt;s")
    assert lw.load(saved(page, "json")).words[5].speaker == "Ann"


def test_what_was_heard_is_taken_with_the_texts_case_and_marks(show):
    near = {"“Block,”": {"heard": "BLOCKS", "confidence": 0.3}, "sad.": {"heard": "SAID", "confidence": 0.3}}
    page = show(replace(transcript("“Block,” she sad.", **near), gaps=(lw.Gap(1.6, 2, "AS I"),)))
    sought(page, lambda: page.keyboard.type("ntntnt"))
    assert text_of(page) == "“Blocks,” she as I said."


def test_two_who_talk_at_once_are_shown_and_saved_in_turns(show):
    page = show(CROSSTALK)
    shown = ["Speaker 1", "we could paint it blue", "Speaker 2", "no not blue"]
    assert page.locator("h2, p").all_text_contents() == shown
    expect(page.locator("p").last).to_have_attribute("data-time", "0:00")
    for format in ("txt", "vtt"):
        assert saved(page, format).read_text() == lw.render(CROSSTALK, format)


def test_an_edit_leaves_no_line_too_wide(show):
    page = show(transcript("Then we all went to see Dr. Lee at home.", 0.3))
    choose(page, "home.")
    enter(page, "Enter", "his house by the sea.")
    (cue,) = parse_subtitles(saved(page, "srt").read_text()).cues
    assert cue.text == "Then we all went to see Dr. Lee\nat his house by the sea."


def test_typed_text_stays_text(show):
    page, typed = show(transcript("one two")), f"{HOSTILE} 00:00:01,000 --> 00:00:02.000 $& 𝄞"
    choose(page, "one")
    enter(page, "Enter", typed)
    page.reload()
    assert text_of(page) == f"{typed} two"
    for format in ("srt", "vtt", "txt", "json"):
        assert parse_text(saved(page, format).read_text("utf-8"))[0].strip() == f"{typed} two"


def test_the_users_own_subtitles_keep_their_cues_and_styles(show):
    events = [
        "0:00:01.00,0:00:03.00,Loud,Ann,0,0,0,,{\\b1}Hello\\Nthere",
        "0:00:02.50,0:00:04.00,Sign,,0,0,0,,Exit",
    ]
    document = "[Events]\n" + "".join(f"Dialogue: 0,{event}\n" for event in events)
    page = show(transcript_of("film", parse_subtitles(document)))
    choose(page, "there")
    enter(page, "Enter", "you")
    assert lw.convert(saved(page, "json"), format="ass") == document.replace("there", "you")
    cues = parse_subtitles(saved(page, "srt").read_text()).cues
    assert [(cue.start, cue.end, cue.text) for cue in cues] == [(1, 3, "Hello\nyou"), (2.5, 4, "Exit")]
