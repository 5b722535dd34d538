import sys

import pytest
from numba.core.dispatcher import Dispatcher

import latticework as lw
from latticework.phones.graphones import G2P
from latticework.search.rehearsals import HMM_DECODING


def signatures(prefix):
    modules = [module for name, module in sys.modules.items() if name.startswith(prefix)]
    kernels = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    return {(kernel, signature) for kernel in kernels for signature in kernel.signatures}


@pytest.mark.slow
def test_a_rehearsal_compiles_only_what_real_decoding_uses(toy_system):
    lw.transcribe(next(toy_system.corpus.rglob("*.wav")), toy_system.folder)
    lw.compile_graph(toy_system.model, ["oak"])
    G2P.train(toy_system.model.pronouncer.lexicon).pronounce("oak")
    for prefix, rehearse in HMM_DECODING.items():
        real = signatures(prefix)
        rehearse()
        assert real and signatures(prefix) == real, prefix
