"""Make the pictures in this folder again: the tutorial's, by its own code, and the screenshot of the page."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import latticework as lw

HERE = Path(__file__).resolve().parent
DAMAGED_TEXT = """The keeper climbed the stairs before dawn. From the top, she could see 12 small boats coming
home. The harbour was empty. She lit the lamp."""


def screenshot():
    lw.save(lw.align("examples/lighthouse.flac", DAMAGED_TEXT), "page.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 860, "height": 480})
        page.goto(Path("page.html").resolve().as_uri())
        page.locator("#position").fill("4.3")
        page.locator("#position").blur()
        page.screenshot(path="page.png")


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    shutil.copytree(HERE.parents[1] / "examples", "examples")
    exec(
        "".join(
            re.findall(r"```python\n(.*?)```", (HERE.parent / "tutorial.md").read_text("utf-8"), re.DOTALL)
        )
    )
    screenshot()
    for picture in Path().glob("*.png"):
        small = Image.open(picture).convert("RGB").quantize(256)
        small.save(HERE / picture.name, optimize=True)
