import sys

import pytest
from numba.core.dispatcher import Dispatcher

import latticework as lw
from latticework.phones.graphones import G2P
from latticework.search.rehearsals import HMM_DECODING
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
