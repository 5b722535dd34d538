"""The page in headless Chromium."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import latticework as lw
from latticework.io.formats.page.sound import DELAY_SECONDS, FRAME_SECONDS
from latticework.text import word_spans

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
expect = playwright.expect
expect.set_options(timeout=60_000)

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
        four={"start": None, "end": None, "status": "unspoken"},
        five={"start": None, "end": None, "status": "unspoken"},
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
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: complaints.append(what))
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
    words = (lw.Word("one", 0, 0.2, 1.0), lw.Word("two", 0.2, 600, 1.0))
    page = show(lw.Transcript("talk", 600.0, "one two", words))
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
