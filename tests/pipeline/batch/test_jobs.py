import subprocess
import sys
from pathlib import Path

import pytest
from sizes import contents, measure

import latticework as lw
from latticework.pipeline.batch import jobs
from latticework.pipeline.batch.jobs import AlignmentJob, TranscriptionJob
from latticework.pipeline.options import AlignmentOptions
from latticework.pipeline.transcription.options import TranscriptionOptions


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m").mkdir()
    Path("m/config.json").write_text("weights")
    Path("t.txt").write_bytes(b"oak\n")


def fingerprint(format="txt", **options):
    return TranscriptionJob(TranscriptionOptions(model="m", **options), format).fingerprint()


def test_fingerprints_are_those_that_the_first_release_stored(monkeypatch):
    monkeypatch.setattr(jobs, "__version__", "0.1.0")
    some = {"lm_text": "t.txt", "hotwords": ["b", ("a", 2)], "rescore": "m", "decoding": "ctc", "nbest": 3}
    more = {"beam": 9, "word_bonus": 0, "encoding": "big5", "device": "cpu"}
    assert fingerprint("json") == "9503a9119d6b45545e2770e5fa7ce9c1"
    assert fingerprint("srt", **some, **more) == "a7ae84dfe656b35c6935a808d27c203e"
    assert fingerprint(hotwords="t.txt") == "e972641c1a5372174aa319b3061c5ae1"
    assert AlignmentJob(AlignmentOptions(model="m")).fingerprint() == "bd6f6a8be79db5c38477244957bde3de"


def test_a_later_option_counts_unless_it_has_its_default():
    assert fingerprint(precision="auto", split_channels=False) == fingerprint()
    assert len({fingerprint(), fingerprint(precision="float32"), fingerprint(split_channels=True)}) == 3
    changes = {}, {"language": "de"}, {"trust_text": True}, {"second_model": "none"}, {"second_model": "m"}
    assert len({AlignmentJob(AlignmentOptions(model="m", **each)).fingerprint() for each in changes}) == 5


def test_a_string_of_hotwords_is_a_phrase_unless_it_names_a_file():
    forms = "oak", "t.txt", Path("t.txt"), {"oak": 1.0}, iter([("oak", 1.0)])
    assert len({fingerprint(hotwords=each) for each in forms}) == 1
    with pytest.raises(lw.FileError, match=r"missing\.txt"):
        fingerprint(hotwords="missing.txt")


@pytest.fixture
def _corpus():
    for name, size in {"a/1": 1, "a/2": 2, "b/3": 4, "c/4": 0}.items():
        Path("corpus", name).parent.mkdir(parents=True, exist_ok=True)
        Path("corpus", name + ".wav").write_bytes(bytes(size))


@pytest.mark.usefixtures("_corpus")
def test_a_kind_of_job_is_one_class():
    for status in "done", "skipped":
        *good, bad = measure("out")
        assert [(each.status, each.findings["total"]) for each in good] == [(status, n) for n in (3, 3, 4)]
        assert str(bad.error) == f"{Path('corpus/c/4.wav')}: all are empty"
    assert Path("out/2.size").read_text() == "2/3"


@pytest.mark.slow
@pytest.mark.usefixtures("_corpus")
@pytest.mark.parametrize("renames", [3, 4])
def test_a_kill_just_before_either_rename_leaves_no_trace_after_the_rerun(renames):
    """The run replaces earlier results, which must stay recognisable as ours throughout."""
    measure("unbroken")
    measure("out", " of ")
    script = f"""if True:
        import itertools, os, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from sizes import measure
        count, ours = itertools.count(1), os.path.realpath("out")
        def kill(event, paths):
            if event == "os.rename" and str(paths[0]).startswith(ours) and next(count) == {renames}:
                os._exit(9)
        sys.addaudithook(kill)
        measure("out")"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 9
    assert list(Path("out").glob(".*.partial"))
    assert [each.status for each in measure("out")].count("done") == 2
    assert contents(Path("out")) == contents(Path("unbroken"))
