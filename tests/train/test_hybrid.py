import shutil

import numpy as np
import pytest
import torch

import latticework as lw
from latticework.models.gmm_hmm.projection import DIMS
from latticework.nn.tdnn import STEP, Tdnn
from latticework.train.hybrid import train_hybrid
from latticework.train.output import Output

EPOCHS = 16


@pytest.fixture(scope="module")
def folder(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    train_hybrid(toy.corpus, folder, toy.folder, epochs=EPOCHS)
    return folder


def test_the_hybrid_recognises_a_new_voice(folder, error_rate):
    assert isinstance(lw.load_model(folder).network, Tdnn)
    assert error_rate(folder) <= 0.03


def test_scores_are_posteriors_over_priors_however_they_are_chunked(toy, folder):
    model = lw.load_model(folder, precision="float32")
    cepstra = np.tile(model.cepstra(next(toy.corpus.rglob("*.wav"))), (15, 1))
    speaker = model.adapt(model.speaker([cepstra]), [])
    whole = model.scores(cepstra, speaker)
    np.testing.assert_allclose(np.exp(whole + model.network.log_prior.numpy()).sum(axis=1), 1, atol=1e-4)
    pieces = [model.scores(cepstra, speaker, *ends) for ends in ((0, 3), (3, 3), (3, 2100), (2100, None))]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-3)


def test_training_sees_every_third_of_the_outputs_that_decoding_does():
    torch.manual_seed(0)
    network, features = Tdnn(DIMS, 7, 16, 2).eval(), torch.randn(2, 50, DIMS)
    torch.testing.assert_close(network(features, STEP), network(features)[:, ::STEP])


def test_killed_training_resumes_to_the_same_network(toy, folder, tmp_path, monkeypatch):
    save, epochs_run = Output.save, []

    def save_and_die(self, job, arrays, meta):
        save(self, job, arrays, meta)
        epochs_run.append(meta["done"])
        if meta["done"] == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Output, "save", save_and_die)
    with pytest.raises(KeyboardInterrupt):
        train_hybrid(toy.corpus, tmp_path, toy.folder, epochs=EPOCHS)
    train_hybrid(toy.corpus, tmp_path, toy.folder, epochs=EPOCHS)
    assert epochs_run == list(range(1, EPOCHS + 1))
    assert (tmp_path / "network.bin").read_bytes() == (folder / "network.bin").read_bytes()


def test_the_source_is_checked_and_never_overwritten(toy, folder, tmp_path, cli):
    command = "train", "hybrid", toy.corpus, "--overwrite", "-o", toy.folder, "--from"
    assert "is an input" in cli(*command, toy.folder).err
    assert "not a folder that `train hmm` wrote" in cli(*command, toy.corpus).err
    train = "train", "hmm", toy.corpus / "s0", "-o", tmp_path, "--stage", "mono"
    assert cli(*train).status == 0
    shutil.copy(folder / "network.bin", tmp_path)
    with pytest.raises(lw.FileError, match="another HMM system"):
        lw.load_model(tmp_path)
