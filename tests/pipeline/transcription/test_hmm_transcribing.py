"""`transcribe` and `graph` with an HMM model, on the toy language."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from media import write_audio
from toy_speech import sentence, speak, write_corpus

import latticework as lw
from latticework.models.protocol import Search
from latticework.pipeline.transcription.decoders import prepare_search

RATE = 16000


@pytest.fixture
def clip(tmp_path):
    return write_audio(
        tmp_path / "clip.wav", speak(["oak", "dice", "bike"], np.random.default_rng(1))[0], RATE
    )


def test_a_long_recording_with_changing_voices_and_a_long_silence(toy_folder):
    rng, parts, words, times = np.random.default_rng(0), [], [], []
    for voice, pause in (0.93, 70), (1.07, 0):
        said = sentence(rng, 170)
        samples, spans = speak(said, rng, voice)
        times += list(np.add(spans, sum(map(len, parts)) / RATE))
        parts += [samples, np.zeros(pause * RATE)]
        words += said
    result = lw.transcribe(np.concatenate(parts), toy_folder, sample_rate=RATE)
    assert lw.count_errors([" ".join(words)], [result.text]).wer < 0.02
    found = np.array([(word.start, word.end) for word in result.words])
    misses = np.abs(found[:, None] - times).max(axis=2).min(axis=0)
    assert np.quantile(misses, 0.95) < 0.05


def test_a_text_gives_new_words(toy_folder, clip, cli, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Oak, dice, bike.\nDice code.\n")
    options = "transcribe", clip, "--model", toy_folder, "--lm-text", notes
    assert cli(*options).out.lower() == "oak dice bike\n"
    listed = cli(*options, "--nbest", 2, "--format", "json")
    assert json.loads(listed.out)["nbest"][0]["text"].lower() == "oak dice bike"


def test_a_graph_file_serves_only_its_model(toy_folder, clip, cli, tmp_path):
    phrases, graph, edited = tmp_path / "phrases.txt", tmp_path / "toy.graph", tmp_path / "edited"
    phrases.write_text("Oak dice bike\nBad idea\n")
    assert cli("graph", "--model", toy_folder, "--phrases", phrases, "-o", graph).status == 0
    assert cli("transcribe", clip, "--model", toy_folder, "--graph", graph).out == "Oak dice bike\n"
    assert lw.transcribe(clip, toy_folder, graph=lw.DecodingGraph.load(graph)).text == "Oak dice bike"

    shutil.copytree(toy_folder, edited)
    with (edited / "lexicon.txt").open("a") as file:
        file.write("cab\t1.0\tc a b\n")
    refused = cli("transcribe", clip, "--model", edited, "--graph", graph)
    assert refused.status == 1 and "toy.graph: the graph was made for another model" in refused.err


def test_options_that_do_not_combine_are_wrong_usage(toy_folder, clip, cli, tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("oak\n")
    bare = shutil.copytree(toy_folder, tmp_path / "bare", ignore=shutil.ignore_patterns("lm.arpa"))
    for arguments, message in [
        ([toy_folder, "--graph", words, "--lm-text", words], "only one"),
        ([toy_folder, "--hotwords", words], "hotwords need a CTC model"),
        ([bare], "needs a language model"),
    ]:
        result = cli("transcribe", clip, "--model", *arguments)
        assert result.status == 2 and message in result.err
    with pytest.raises(lw.LatticeworkError, match="only one"):
        lw.transcribe(clip, toy_folder, lm=words, graph=words)


def test_a_corpus_keeps_its_order_and_outlives_a_bad_file(toy_folder, cli, tmp_path):
    paths = write_corpus(tmp_path / "corpus", 4, voices=(0.95, 1.1), seed=5)
    paths[1].write_bytes(b"not audio")
    paths = [paths[index] for index in (4, 0, 5, 1, 2, 7, 6, 3)]
    rows = (json.dumps({"audio_filepath": str(path), "speaker": path.parent.name}) for path in paths)
    (tmp_path / "list.jsonl").write_text("\n".join(rows))
    result = cli("transcribe", tmp_path / "list.jsonl", "--model", toy_folder)
    assert result.status == 1 and "s0-1.wav" in result.err and "training transcripts" in result.err
    heard = dict(line.split(" ", 1) for line in result.out.splitlines())
    assert list(heard) == [path.stem for path in paths if path.stem != "s0-1"]
    texts = [path.with_suffix(".txt").read_text("utf-8") for path in paths if path.stem in heard]
    assert lw.count_errors(texts, heard.values()).wer < 0.06


def test_the_second_pass_fits_the_voice_better(toy_folder):
    rng, model = np.random.default_rng(3), lw.load_model(toy_folder)
    samples, _ = speak(sentence(rng, 40), rng, 1.13)
    first, second = (
        each.emissions(samples, RATE).log_probs for each in (model, prepare_search(model, Search())[0])
    )
    assert first.shape == second.shape
    assert second.max(axis=1).mean() > first.max(axis=1).mean() + 1


@pytest.mark.parametrize("samples", [np.zeros(0), np.full(50, 0.1), np.zeros(5 * RATE)], ids=len)
def test_no_speech_gives_no_words(toy_folder, samples):
    result = lw.transcribe(samples, toy_folder, sample_rate=RATE)
    assert (result.text, result.words, result.duration) == ("", (), len(samples) / RATE)


def test_torch_is_not_needed(toy_folder, clip):
    script = (
        "import sys; sys.modules['torch'] = None; import latticework as lw; clip, model = sys.argv[1:];"
        "print(lw.transcribe(clip, model).text);"
        "print(lw.align(clip, 'oak dice bike', model).words[1].phones[0].phone)"
    )
    words = (
        subprocess.check_output([sys.executable, "-c", script, clip, toy_folder], text=True).lower().split()
    )
    assert (words[0], words[-1]) == ("oak", "d")


def test_a_ctc_model_takes_a_graph_too(model, model_name, example, cli, tmp_path):
    phrases = [sentence.replace("12", "twelve") for sentence in example.text.split(".") if sentence.strip()]
    lw.compile_graph(model, [*phrases, "The keeper slept"]).save(tmp_path / "ctc.graph")
    result = cli("transcribe", example.audio, "--model", model_name, "--graph", tmp_path / "ctc.graph")
    assert result.out.upper() == example.spoken + "\n"
    with pytest.raises(lw.LatticeworkError, match="no graph"):
        lw.transcribe(example.audio, model, hotwords=["keeper"], graph=tmp_path / "ctc.graph")
