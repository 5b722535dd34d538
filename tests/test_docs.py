"""The examples of the README and the manual run as they stand, on stand-ins for the files that they name."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from media import write_audio

import latticework as lw
from latticework.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SMALLER = {
    "epochs=10": "epochs=1",
    "nvidia/parakeet-ctc-0.6b": "facebook/wav2vec2-base-960h",
    "openai/whisper-base": "openai/whisper-tiny",
}
# They train long, or need a cluster, a live source or Mandarin speech. Only their options are checked.
ONLY_PARSED = re.compile(
    r"train (ctc|hybrid)|my-model|speech.m4a|references/|--scheduler|^serve|transcribe - "
)
NOT_RUN = re.compile(r"scheduler=|SLURMCluster|sounddevice")


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, example, one_thread):
    folder = tmp_path_factory.mktemp("stand-ins")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("talk.wav", "talk.m4a", "talk.mp3", "book.mp3", "order.wav", "call.wav"):
        shutil.copy(example.audio, folder / name)  # the content tells the format
    for name in ("talk", "book", "notes", "text", "held-out", "commands"):
        (folder / f"{name}.txt").write_text(example.spoken)
    (folder / "names.txt").write_text("keeper\n")
    (folder / "cmudict.dict").write_text("".join(f"{w} {' '.join(w)}\n" for w in set(example.spoken.split())))
    lm = lw.NGramLM.train([example.spoken])
    for name in ("novels.arpa.gz", "english.arpa.gz", "reports.txt.gz"):
        lm.save(folder / name)
    (folder / "corpus").mkdir()
    for take in range(3):
        noise = np.random.default_rng(take).normal(0, 0.002, len(example.samples))
        write_audio(folder / "corpus" / f"{take}.wav", example.samples + noise.astype(np.float32))
        (folder / "corpus" / f"{take}.txt").write_text(example.spoken)
    for name in ("train", "test"):
        shutil.copytree(folder / "corpus", folder / name)
    lw.train_hmm(folder / "corpus", folder / "model")
    shutil.copytree(folder / "model", folder / "hmm-folder")
    return folder


@pytest.fixture
def workplace(stand_ins, tmp_path, monkeypatch):
    """Move to a new copy of the stand-ins, less the model if the examples train it."""

    def enter(code):
        trained = ["model"] * bool(re.search("train.hmm", code))
        monkeypatch.chdir(
            shutil.copytree(stand_ins, tmp_path / "work", ignore=shutil.ignore_patterns(*trained))
        )

    return enter


def blocks(page, language):
    text = re.sub("|".join(SMALLER), lambda found: SMALLER[found[0]], page.read_text("utf-8"))
    return re.findall(f"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.stem)


@pytest.mark.slow
@pages_with("python")
def test_python_examples_print_what_they_say(page, workplace, capsys):
    code = "\n".join(block for block in blocks(page, "python") if not NOT_RUN.search(block))
    workplace(code)
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    for promised in re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE):
        assert promised in printed


@pytest.mark.slow
@pages_with("sh")
def test_commands_succeed(page, workplace, cli):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    workplace(script)
    for line in re.findall(r"(?:^|[&|] |-m )latticework ([^|>\n]*)", script, re.MULTILINE):
        arguments = shlex.split(line, comments=True)
        if ONLY_PARSED.search(line):
            command = app
            while hasattr(command, "commands"):
                command = command.get_command(None, arguments.pop(0))
            command.make_context("latticework", arguments)
        else:
            run = cli(*arguments)
            assert run.status == 0, f"{line}\n{run.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_public_name_is_in_the_reference():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert set(lw.__all__) <= listed
    assert all(getattr(lw, name) is not None for name in lw.__all__)
