import os
import time

import pytest

import latticework as lw
from latticework._runtime import cache
from latticework.lm import ngram

ARPA = (
    "\\data\\\nngram 1=3\nngram 2=1\n\\1-grams:\n-1 <s> -1\n-1 </s>\n-1 a\n\\2-grams:\n-0.5 <s> a\n\\end\\\n"
)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICEWORK_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "model.arpa"
    path.write_text(ARPA)
    return path


def entries(source):
    return list(source.parent.glob("cache/lm/*/tables"))


def test_a_second_load_parses_nothing(source, monkeypatch):
    first = lw.NGramLM.load(source)
    monkeypatch.delattr(ngram, "read_arpa")
    second = lw.NGramLM.load(source)
    assert (second.fingerprint, second.score(["a"])) == (first.fingerprint, first.score(["a"]))


def test_an_edit_that_keeps_size_and_modification_time_is_seen(source, monkeypatch):
    monkeypatch.setattr(cache, "_CLOCK_TICK_NS", 0)
    before, status = lw.NGramLM.load(source), source.stat()
    time.sleep(0.02)
    source.write_text(ARPA.replace("-0.5", "-0.7"))
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = lw.NGramLM.load(source)
    assert after.score(["a"]) < before.score(["a"])
    assert after.fingerprint != before.fingerprint
    assert len(entries(source)) == 1


def test_an_edit_within_one_tick_of_the_file_system_clock_is_seen(source, monkeypatch):
    status, real_stat = source.stat(), type(source).stat
    monkeypatch.setattr(type(source), "stat", lambda p, **kw: status if p == source else real_stat(p, **kw))
    before = lw.NGramLM.load(source).score(["a"])
    source.write_text(ARPA.replace("-0.5", "-0.7"))
    assert lw.NGramLM.load(source).score(["a"]) < before


@pytest.mark.slow
def test_damage_anywhere_in_the_cache_is_harmless(source):
    expected = lw.NGramLM.load(source).fingerprint
    (entry,) = entries(source)
    sound = entry.read_bytes()
    for at in range(0, len(sound), 3):
        for damaged in sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]:
            entry.unlink()
            entry.write_bytes(damaged)
            assert lw.NGramLM.load(source).fingerprint == expected


def test_a_cache_that_cannot_be_written_is_harmless(source, monkeypatch):
    monkeypatch.setenv("LATTICEWORK_CACHE", str(source / "below a file"))
    assert lw.NGramLM.load(source).order == 2


def test_the_cache_of_a_deleted_file_goes_too(source):
    kept, other = source.with_name("kept.arpa"), source.with_name("other.arpa")
    for path in kept, other:
        path.write_text(ARPA)
        lw.NGramLM.load(path)
    other.unlink()
    lw.NGramLM.load(kept)
    assert len(entries(source)) == 1
