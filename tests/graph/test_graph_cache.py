import pytest

import latticework as lw
from latticework._runtime.cache import tidy
from latticework.graph import cache

SENTENCES = ["oak dice bike", "dice code"]


@pytest.fixture
def root(toy_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICEWORK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_last", {})
    return tmp_path / "cache"


@pytest.fixture
def compiles(toy_folder, root, caplog):
    """Ask for a graph as a new run would, and tell whether it had to be compiled."""

    def ask(lm):
        cache._last.clear()
        caplog.clear()
        with caplog.at_level("INFO", "latticework"):
            assert "dice" in [
                word.lower() for word in cache.cached_graph(lw.load_model(toy_folder), lm).words
            ]
        return "Compiling the decoding graph" in caplog.text

    return ask


def holds_words(root):
    return any(b"dice" in file.read_bytes().lower() for file in root.rglob("*") if file.is_file())


def test_the_graph_of_an_arpa_file_is_kept_while_it_is_sound_and_the_file_exists(compiles, root, tmp_path):
    lw.NGramLM.train(SENTENCES).save(arpa := tmp_path / "model.arpa")
    assert [compiles(lw.NGramLM.load(arpa)) for _ in range(2)] == [True, False]
    [stored] = root.glob("graphs/*/graph")
    content = stored.read_bytes()
    stored.unlink()
    stored.write_bytes(content[:-300] + bytes(300))
    lm = lw.NGramLM.load(arpa)
    assert compiles(lm) and holds_words(root)

    arpa.unlink()
    tidy()
    assert not holds_words(root)
    assert compiles(lm) and not holds_words(root)


def test_the_graph_of_a_plain_text_stays_in_memory(toy_folder, root):
    first, second = (cache.cached_graph(lw.load_model(toy_folder), lw.NGramLM.train(SENTENCES)) for _ in "12")
    assert first is second and not holds_words(root)
