import shutil

import numpy as np
import pytest
import torch
from media import write_audio
from toy_speech import sentence, speak

import latticework as lw
from latticework._runtime.store import load_arrays, save_arrays
from latticework.nn.muon import Muon
from latticework.nn.tdnnf import FactorisedTdnn, Shape
from latticework.train.hybrid import train_hybrid
from latticework.train.mmi import course
from latticework.train.output import Output

pytestmark = pytest.mark.usefixtures("small_batches")
RATE = 16000


@pytest.fixture(scope="module")
def small_batches(one_thread):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(course, "_EXCERPTS", 8)
        yield


@pytest.fixture(scope="module")
def folder(small_batches, toy_system, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    train_hybrid(toy_system.corpus, folder, toy_system.folder, epochs=6)
    return folder


@pytest.mark.slow
def test_the_hybrid_recognises_a_new_speaker(folder, error_rate):
    model = lw.load_model(folder, device="cpu")
    assert (model.stride, model.name, model.on_gpu) == (RATE * 3 // 100, str(folder), False)
    assert error_rate(folder) <= 0.03


@pytest.mark.slow
def test_cross_entropy_alone_does_too(toy_system, error_rate, tmp_path, cli):
    options = "--from", toy_system.folder, "--loss", "cross-entropy", "--epochs", 6
    assert cli("train", "hybrid", toy_system.corpus, "-o", tmp_path, *options).status == 0
    assert error_rate(tmp_path) <= 0.05


@pytest.mark.slow
def test_it_times_words_in_a_file_in_a_stream_and_in_a_text(folder):
    rng = np.random.default_rng(5)
    said = sentence(rng, 90)  # longer than a window
    samples, times = speak(said, rng, 1.03)
    samples, times = np.pad(samples, (2 * RATE, 0)), np.add(times, 2)
    stream = lw.stream(folder, sample_rate=RATE)
    finals = [
        each for chunk in np.array_split(samples, 77) for each in stream.advance(chunk)
    ] + stream.finish()
    aligned = lw.align(samples, " ".join(said), folder, sample_rate=RATE)
    assert all(word.phones for word in aligned.words)
    for results in [lw.transcribe(samples, folder, sample_rate=RATE)], finals, [aligned]:
        assert lw.count_errors(" ".join(said), " ".join(each.text for each in results)).wer <= 0.05
        found = np.array([(word.start, word.end) for each in results for word in each.words])
        assert np.quantile(np.abs(found[:, None] - times).max(axis=2).min(axis=0), 0.9) < 0.09


@pytest.mark.slow
def test_scores_are_the_same_however_they_are_chunked(toy_system, folder):
    model = lw.load_model(folder, precision="float32")
    cepstra = np.tile(model.cepstra(next(toy_system.corpus.rglob("*.wav"))), (20, 1))[:2200]
    speaker = model.adapt(model.speaker([cepstra]), [])
    whole = model.scores(cepstra, speaker)
    assert whole.shape == (734, len(model.vocabulary))
    pieces = [model.scores(cepstra, speaker, *ends) for ends in ((0, 3), (3, 3), (3, 2130), (2130, None))]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-3)
    assert lw.transcribe(np.zeros(100), model, sample_rate=RATE).text == ""


@pytest.mark.slow
def test_the_graph_of_its_gmm_system_is_refused(toy_system, folder):
    with pytest.raises(lw.LatticeworkError, match="compile"):
        lw.transcribe(
            np.zeros(RATE), folder, sample_rate=RATE, graph=lw.compile_graph(toy_system.model, ["oak"])
        )


def test_an_output_depends_on_its_margins_and_no_more():
    torch.manual_seed(0)
    network = FactorisedTdnn(Shape(4, 7, 16, 4, 5))
    before, after = network.margins
    features = torch.randn(before + 9 + after, 4, requires_grad=True)
    scores = network.scores(features)
    scores[1].sum().backward()
    assert len(scores) == 3
    assert features.grad.any(dim=1).tolist() == [False] * 3 + [True] * (before + 3 + after) + [False] * 3


def test_the_constraint_makes_the_first_factor_semi_orthogonal():
    torch.manual_seed(0)
    network = FactorisedTdnn(Shape(4, 7, 16, 4, 1))
    for _ in range(30):
        network.constrain()
    values = torch.linalg.svdvals(torch.cat(network.layers[0].down.weight.chunk(2), dim=1))
    assert values[0] < 1.001 * values[-1] and values[-1] > 0.1


def test_muon_moves_matrices_evenly_and_the_rest_as_adam_does():
    torch.manual_seed(0)
    matrix, ours, theirs = (torch.zeros(shape, requires_grad=True) for shape in ((25, 3), 4, 4))
    muon, adam = Muon([matrix, ours], [matrix], 0.0), torch.optim.Adam([theirs], 0.1, (0.9, 0.98))
    muon.param_groups[0]["lr"], matrix.grad = 0.1, torch.randn(25, 3) * torch.tensor([1, 5, 20])
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(4)
        muon.step(), adam.step()
    torch.testing.assert_close(ours, theirs)
    assert torch.linalg.svdvals(matrix).tolist() == pytest.approx([0.3] * 3, rel=0.35)
    assert (matrix * matrix.grad).sum() < 0


@pytest.mark.slow
def test_killed_training_resumes_to_the_same_network(toy_system, tmp_path, monkeypatch):
    def weights(name):
        train_hybrid(toy_system.corpus / "s0", tmp_path / name, toy_system.folder, epochs=4, device="cpu")
        return (tmp_path / name / "network.bin").read_bytes()

    def save_and_die(self, job, arrays, meta):
        save(self, job, arrays, meta)
        saved_after.append(meta["done"])
        if saved_after == [0, 1, 2]:
            raise KeyboardInterrupt

    unbroken, save, saved_after = weights("unbroken"), Output.save, []
    monkeypatch.setattr(Output, "save", save_and_die)
    with pytest.raises(KeyboardInterrupt):
        weights("killed")
    assert weights("killed") == unbroken
    assert saved_after == [0, 1, 2, 2, 3]


@pytest.mark.slow
def test_a_transcript_that_cannot_fit_is_left_out_and_listed(toy_system, tmp_path):
    corpus = shutil.copytree(toy_system.corpus / "s0", tmp_path / "corpus")
    short = write_audio(corpus / "short.wav", speak(["oak"], np.random.default_rng(0))[0], RATE)
    short.with_suffix(".txt").write_text("bike " * 30)
    _, report = train_hybrid(corpus, tmp_path / "model", toy_system.folder, epochs=1)
    assert report.skipped == {str(short): "it is too short for its transcript"}


@pytest.mark.slow
def test_a_damaged_tree_is_refused(folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "model") / "network.bin"
    arrays, meta = load_arrays(folder / "network.bin", "hybrid network", 2)
    arrays["tree.roots"][-1, -1] = 1 << 20
    save_arrays(path, "hybrid network", 2, arrays, meta)
    with pytest.raises(lw.FileError, match="damaged"):
        lw.load_model(path.parent)


@pytest.mark.slow
def test_the_source_is_checked_and_never_overwritten(toy_system, folder, tmp_path, cli):
    command = "train", "hybrid", toy_system.corpus, "--overwrite", "-o", toy_system.folder, "--from"
    assert "is an input" in cli(*command, toy_system.folder).err
    assert "not a folder that `train hmm` wrote" in cli(*command, toy_system.corpus).err
    train = "train", "hmm", toy_system.corpus / "s0", "-o", tmp_path, "--stage", "mono"
    assert cli(*train).status == 0
    shutil.copy(folder / "network.bin", tmp_path)
    with pytest.raises(lw.FileError, match="another HMM system"):
        lw.load_model(tmp_path)
