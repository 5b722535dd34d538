import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import latticework as lw
from latticework._runtime.children import python_command
from latticework.phones.graphones import G2P
from latticework.search.rehearsals import HMM_DECODING, beam_search, read_language_model, share
from latticework.train.gmm_hmm.rehearsals import HMM_TRAINING


def signatures(prefix):
    modules = [module for name, module in sys.modules.items() if name.startswith(prefix)]
    kernels = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    return {(kernel, signature) for kernel in kernels for signature in kernel.signatures}


@pytest.mark.slow
def test_a_rehearsal_compiles_only_what_real_jobs_use(toy_system, tmp_path):
    lw.train_hmm(toy_system.corpus / "s0", tmp_path)
    lw.transcribe(next(toy_system.corpus.rglob("*.wav")), toy_system.folder)
    lw.compile_graph(toy_system.model, ["oak"])
    G2P.train(toy_system.model.pronouncer.lexicon).pronounce("oak")
    for prefix, rehearse in (HMM_DECODING | HMM_TRAINING).items():
        real = signatures(prefix)
        rehearse()
        assert real and signatures(prefix) == real, prefix


@pytest.mark.slow
def test_what_a_download_compiles_serves_a_search_with_a_language_model(tmp_path):
    lw.NGramLM.train(["ab ba"]).save(tmp_path / "lm.arpa")
    lw.BeamDecoder(lw.Vocabulary("_|ab"), tmp_path / "lm.arpa", ["ab"]).decode(np.zeros((9, 4), np.float32))
    real = signatures(("latticework.search.beam", "latticework.lm"))
    subprocess.run(python_command(share.__module__, "share", 0, 99), check=True)
    beam_search(), read_language_model()
    assert signatures(("latticework.search.beam", "latticework.lm")) == real
