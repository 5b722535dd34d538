import shutil

import numpy as np
import pytest
import torch

import latticework as lw
from latticework.models.gmm_hmm.projection import DIMS
from latticework.nn.tdnn import STEP, Tdnn
from latticework.train.hybrid import train_hybrid
from latticework.train.output import Output

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.fixture(scope="module")
def folder(small_batches, toy_system, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    train_hybrid(toy_system.corpus, folder, toy_system.folder, epochs=5)
    return folder


@pytest.mark.slow
def test_the_hybrid_recognises_a_new_speaker(folder, error_rate):
    model = lw.load_model(folder, device="cpu")
    assert isinstance(model.network, Tdnn) and (model.name, model.on_gpu) == (str(folder), False)
    assert error_rate(folder) <= 0.03


@pytest.mark.slow
def test_scores_are_posteriors_over_priors_however_they_are_chunked(toy_system, folder):
    model = lw.load_model(folder, precision="float32")
    cepstra = np.tile(model.cepstra(next(toy_system.corpus.rglob("*.wav"))), (15, 1))
    speaker = model.adapt(model.speaker([cepstra]), [])
    whole = model.scores(cepstra, speaker)
    np.testing.assert_allclose(np.exp(whole + model.network.log_prior.numpy()).sum(axis=1), 1, atol=1e-4)
    pieces = [model.scores(cepstra, speaker, *ends) for ends in ((0, 3), (3, 3), (3, 2100), (2100, None))]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-3)


def test_training_sees_every_third_of_the_outputs_that_decoding_does():
    torch.manual_seed(0)
    network, features = Tdnn(DIMS, 7, 16, 2).eval(), torch.randn(2, 50, DIMS)
    torch.testing.assert_close(network(features, STEP), network(features)[:, ::STEP])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"loss": "mmi", "device": "cpu"}], ids=["plain", "mmi"])
def test_killed_training_resumes_to_the_same_network(toy_system, tmp_path, monkeypatch, options):
    def weights(name):
        train_hybrid(toy_system.corpus / "s0", tmp_path / name, toy_system.folder, epochs=4, **options)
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
def test_the_source_is_checked_and_never_overwritten(toy_system, folder, tmp_path, cli):
    command = "train", "hybrid", toy_system.corpus, "--overwrite", "-o", toy_system.folder, "--from"
    assert "is an input" in cli(*command, toy_system.folder).err
    assert "not a folder that `train hmm` wrote" in cli(*command, toy_system.corpus).err
    train = "train", "hmm", toy_system.corpus / "s0", "-o", tmp_path, "--stage", "mono"
    assert cli(*train).status == 0
    shutil.copy(folder / "network.bin", tmp_path)
    with pytest.raises(lw.FileError, match="another HMM system"):
        lw.load_model(tmp_path)
