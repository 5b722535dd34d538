import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import latticework as lw
from latticework.io.audio import read_audio
from latticework.nn.tensor_file import load_tensors
from latticework.train import loop
from latticework.train.ctc import corpus, scratch, train_ctc
from latticework.train.ctc.scratch import ConformerLearner

pytestmark = pytest.mark.usefixtures("tiny")
QUICK = {"epochs": 3, "batch_seconds": 8, "attention_weight": 0.3}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]


def curve(folder, name="train/loss"):
    return [
        (point.step, point.value) for point in EventAccumulator(str(folder / "curves")).Reload().Scalars(name)
    ]


def weights(folder):
    return (folder / "conformer.safetensors").read_bytes()


def process_state():
    return dict(os.environ), torch.get_rng_state().tolist(), torch.get_num_threads(), [*warnings.filters]


def sabotage(monkeypatch, spoil):
    """`spoil(step, loss)` gives the loss in place of the true one. A step has two parts."""
    forward, calls = ConformerLearner.forward, iter(range(10**6))
    monkeypatch.setattr(ConformerLearner, "forward", lambda *given: spoil(next(calls) // 2, forward(*given)))


@pytest.fixture(scope="module")
def trained(tiny, tones, tmp_path_factory):
    return train_ctc(
        tones, tmp_path_factory.mktemp("model"), epochs=30, batch_seconds=4, attention_weight=0.3
    )


@pytest.fixture(scope="module")
def unbroken(tiny, tones, tmp_path_factory):
    return train_ctc(tones, tmp_path_factory.mktemp("model"), **QUICK)


@pytest.mark.slow
def test_the_folder_transcribes_aligns_and_makes_a_graph(trained, speak, tmp_path, cli):
    audio = speak(tmp_path / "new.wav", "ba 你好 cab ab ac bc")
    assert lw.load_model(trained.folder).vocabulary.tokens == ("<pad>", "|", *"abc你好")
    assert lw.transcribe(audio, model=trained.folder).text == "ba 你好 cab ab ac bc"
    words = lw.align(audio, "Ba, 你好 cab ab ac bc.", model=trained.folder).words
    middles = [(word.start + word.end) / 2 for word in words]
    assert middles == pytest.approx([0.1, 0.35, 0.45, 0.75, 1.1, 1.4, 1.7], abs=0.1)

    lm, graph = tmp_path / "lm.arpa", tmp_path / "graph.bin"
    lw.NGramLM.train(["ba 你 好 cab", "ab ac bc"]).save(lm)
    assert cli("graph", "--model", trained.folder, "--lm", lm, "-o", graph).status == 0
    assert (
        cli("transcribe", audio, "--model", trained.folder, "--graph", graph).out == "ba 你好 cab ab ac bc\n"
    )


@pytest.mark.slow
def test_the_decoder_prefers_what_was_said(trained, speak, tmp_path):
    model = lw.load_model(trained.folder)
    texts = ["ab", "ac", "ba", "bc", "好"]
    scores = model.attention_decoder.score_texts(read_audio(speak(tmp_path / "new.wav", "ac"), 8000), texts)
    assert texts[scores.argmax()] == "ac"


@pytest.mark.slow
def test_curves_show_the_loss_the_schedule_and_the_errors(trained):
    assert sorted(path.name for path in trained.folder.iterdir()) == ["conformer.safetensors", "curves"]
    assert [value for _, value in curve(trained.folder)] == pytest.approx(trained.history.losses)
    errors = [value for _, value in curve(trained.folder, "held_out/wer")]
    assert len(errors) == 30 and errors[0] > 0.5 and errors[-1] == 0
    rates = np.array([value for _, value in curve(trained.folder, "train/learning_rate")])
    assert rates.argmax() == pytest.approx(len(rates) / 10, abs=1)
    assert rates[-1] < rates[0] < rates.max() / 10


@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one(tones, unbroken, tmp_path, monkeypatch):
    def kill(step, loss):
        if step == 6:
            raise KeyboardInterrupt
        return loss

    for seconds in (300, 0):  # from the end of an epoch, and then from its middle
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop, "_CHECKPOINT_SECONDS", seconds)
            sabotage(patch, kill)
            train_ctc(tones, tmp_path, **QUICK)
    with pytest.raises(lw.FileError, match="not finished"):
        lw.load_model(tmp_path)
    with pytest.raises(lw.FileError, match="other data or options"):
        train_ctc(tones, tmp_path, epochs=4)
    steps = []
    sabotage(monkeypatch, lambda step, loss: steps.append(step) or loss)
    assert train_ctc(tones, tmp_path, **QUICK).history == unbroken.history
    assert steps[-1] < len(unbroken.history.losses) - 6
    assert weights(tmp_path) == weights(unbroken.folder)
    assert curve(tmp_path) == curve(unbroken.folder)


@pytest.mark.slow
def test_audio_that_does_not_fit_in_memory_trains_the_same(tones, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_KEPT_BYTES", 100_000)
    assert weights(train_ctc(tones, tmp_path, **QUICK).folder) == weights(unbroken.folder)


@pytest.mark.slow
def test_two_processes_give_the_curve_of_one(tones, unbroken, tmp_path):
    launcher = [sys.executable, Path(__file__).with_name("loopback_torchrun.py"), "--no-python"]
    tiny = f"from latticework.train.ctc import scratch; scratch._SIZES = [(1, *{scratch._SIZES[0][1:]})]"
    program = [sys.executable, "-c", f"{tiny}; from latticework.cli import main; main()"]
    subprocess.run(
        [*launcher, *program, "train", "ctc", tones, "-o", tmp_path, *FLAGS], check=True, timeout=240
    )
    assert len(curve(tmp_path)) > 5
    np.testing.assert_allclose(curve(tmp_path), curve(unbroken.folder), rtol=0.01)


@pytest.mark.parametrize(
    "spoil",
    [lambda loss: loss + torch.inf, lambda loss: loss + (loss - loss.detach()).sqrt()],
    ids=["loss", "gradient"],
)
@pytest.mark.slow
def test_a_step_that_is_not_finite_is_skipped_and_counted(tones, tmp_path, monkeypatch, spoil):
    sabotage(monkeypatch, lambda step, loss: spoil(loss) if step in (0, 3) else loss)
    history = train_ctc(tones, tmp_path, **QUICK).history
    assert history.skipped_steps == 2 and history.losses[-1] < history.losses[1]
    assert np.isfinite(lw.load_model(tmp_path).emissions(tones / "0.wav").log_probs).all()


@pytest.mark.slow
def test_lasting_failure_stops_with_a_good_checkpoint(tones, tmp_path, monkeypatch):
    options = {"epochs": 7, "batch_seconds": 8}
    with monkeypatch.context() as patch, pytest.raises(lw.LatticeworkError, match="no longer finite"):
        sabotage(patch, lambda step, loss: loss * torch.nan if step > 7 else loss)
        train_ctc(tones, tmp_path, **options)
    tensors, _ = load_tensors(tmp_path / "checkpoint.safetensors", "training checkpoint", 1)
    assert len(tensors["losses"]) > 0 and all(tensor.isfinite().all() for tensor in tensors.values())
    assert train_ctc(tones, tmp_path, learning_rate=1e-4, **options).history.skipped_steps == 0


@pytest.mark.slow
def test_a_rate_that_wrecks_the_weights_writes_no_model(tones, tmp_path):
    with pytest.raises(lw.LatticeworkError, match="no longer finite"):
        train_ctc(tones, tmp_path, epochs=1, learning_rate=1e30)
    assert not (tmp_path / "conformer.safetensors").exists()


@pytest.mark.slow
def test_bad_recordings_are_named_and_change_nothing(tones, unbroken, speak, tmp_path, cli):
    folder = shutil.copytree(tones, tmp_path / "corpus")
    speak(folder / "short.wav", "abc " * 9, "a")
    speak(folder / "silent.wav", "ab", "  ")
    speak(folder / "long.wav", "ab", "a" * 601)
    speak(folder / "wordless.wav", "...", "a")
    speak(folder / "broken.wav", "ab").write_bytes(b"not audio")
    result = cli("train", "ctc", folder, "-o", tmp_path / "model", *FLAGS)
    assert result.status == 1 and result.out == ""
    for line in (
        "short.wav: it is too short",
        "silent.wav: it is silent",
        "long.wav: it is longer than 60 s",
    ):
        assert line in result.err
    assert "wordless.wav: its transcript has no words" in result.err and "broken.wav: it is not" in result.err
    assert curve(tmp_path / "model") == curve(unbroken.folder)


@pytest.mark.slow
def test_a_manifest_of_one_utterance_with_tags(speak, tones, tmp_path):
    audio = speak(tmp_path / "only.wav", "", "ab ab")
    manifest = tmp_path / "list.jsonl"
    manifest.write_text(json.dumps({"audio_filepath": str(audio), "text": "Ann: AB <unk> [door slams] A|B"}))
    trained = train_ctc(manifest, tmp_path / "model", epochs=1, held_out=tones)
    assert lw.load_model(trained.folder).vocabulary.tokens == ("<pad>", "|", "A", "B")
    assert trained.history.error_rates[0] > 0.5


@pytest.mark.slow
def test_a_full_folder_is_kept_unless_overwritten(tones, tmp_path):
    for name in ("notes.txt", "config.json", "hmm.bin"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(lw.FileError, match="not empty"):
        train_ctc(tones, tmp_path, epochs=1)
    before = process_state()
    train_ctc(tones, tmp_path, epochs=1, overwrite=True)
    assert process_state() == before
    assert (tmp_path / "notes.txt").read_text() == (tmp_path / "config.json").read_text() == "mine"
    model = lw.load_model(tmp_path)
    assert (model.name, model.attention_decoder) == (str(tmp_path), None)


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 0},
        {"epochs": 1.5},
        {"attention_weight": 1},
        {"learning_rate": np.nan},
        {"device": "abacus"},
        {"init": "any", "attention_weight": 0.5},
    ],
)
def test_wrong_options_are_refused_before_anything_is_written(tones, tmp_path, options):
    with pytest.raises(lw.LatticeworkError):
        train_ctc(tones, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()
