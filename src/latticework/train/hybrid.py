"""`train_hybrid`: a network learns to score the phones that a GMM-HMM system finds in a corpus."""

import shutil
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError, needs_extra
from latticework.models.gmm_hmm.folder import FILES, NETWORK, SYSTEM, load_gmm_system, load_hmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import DIMS
from latticework.train.data import FIVE_HOURS, Clip, Report, corpus_files, describe, job_digest, read_usable
from latticework.train.gmm_hmm import Trained
from latticework.train.gmm_hmm.examples import make_examples
from latticework.train.gmm_hmm.trainer import Trainer
from latticework.train.gmm_hmm.transcripts import reject_wrong_transcripts
from latticework.train.output import Output

with needs_extra("models"):
    from latticework.models.gmm_hmm.hybrid import save_frame_network, save_network
    from latticework.nn.hardware import choose_device
    from latticework.nn.tdnnf import FactorisedTdnn, Shape
    from latticework.train.loop import Training
    from latticework.train.mmi.course import HybridCourse
    from latticework.train.mmi.speech import at_all_speeds, biphone_tree, gather_speech
    from latticework.train.plain_hybrid import finish_plain
    from latticework.train.process_group import alone

Loss = Literal["mmi", "cross-entropy"]

_DEPTH, _DROPOUT = 8, 0.1


def train_hybrid(
    corpus: StrPath,
    output: StrPath,
    source: StrPath,
    *,
    loss: Loss = "mmi",
    epochs: int | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Trained:
    """Train a TDNN-F from the alignments of the GMM-HMM system in the folder `source`, and copy that along.

    The same call resumes training that was killed.

    Args:
        loss: lattice-free MMI, or the cross-entropy of each frame alone.
        epochs: how many times the corpus's length is heard. By default 15 for five hours, and fewer for more.
        device: a torch device; by default CUDA when there is one, else the CPU.
    """
    if not Path(source, SYSTEM).exists():
        raise FileError(source, "it is not a folder that `train hmm` wrote")
    if epochs is not None and epochs < 1:
        raise LatticeworkError(f"training takes at least one epoch, not {epochs}")
    if loss not in get_args(Loss):
        raise LatticeworkError(f"the loss must be {' or '.join(get_args(Loss))}, not {loss!r}")
    system, hardware = load_gmm_system(Path(source)), choose_device(device)
    copied = [path for name in FILES if name != NETWORK and (path := Path(source, name)).exists()]
    target, report = Output(output, overwrite, [*copied, *corpus_files(corpus, encoding)]), Report()
    with threadpool_limits(1, "blas"):
        usable, _ = read_usable(corpus, encoding, report, at_all_speeds, system.sample_rate)
        clips = [Clip(name, utterance.speaker, text, cepstra[0]) for name, utterance, text, cepstra in usable]
        trainer = _aligned(system, clips, report)
    with alone(hardware) as group:
        if plain := finish_plain(trainer, describe(clips), epochs, group, target):
            save = partial(save_frame_network, plain)
        else:
            with threadpool_limits(1, "blas"):
                speech = gather_speech(trainer, {each.name: each.loaded for each in usable})
            amount = speech.natural / FIVE_HOURS
            epochs = epochs or int(np.clip(15.5 * amount**-0.3, 6, 40))
            width = 64 * int(np.clip(8 * amount**0.25 + 0.5, 2, 24))
            tree = biphone_tree(speech, system.phones, system.gmm.num_pdfs // 2)
            network = FactorisedTdnn(Shape(DIMS, tree.num_pdfs, width, 3 * width // 16, _DEPTH), _DROPOUT)
            course = HybridCourse(network, speech, tree, epochs, is_mmi=loss == "mmi")
            job = job_digest(describe(clips), system.fingerprint, epochs, loss)
            del usable, clips, trainer  # hours of cepstra, which `speech` replaces
            Training(course, group, target, job).run()
            course.finish()
            save = partial(save_network, network, tree, system)

    def write(folder: Path) -> None:
        save(folder / NETWORK)
        for path in copied:
            shutil.copyfile(path, folder / path.name)

    target.write_model(write)
    return Trained(load_hmm(target.folder, device), report)


def _aligned(system: HmmModel, clips: list[Clip], report: Report) -> Trainer:
    """With the clips that fit their transcripts."""
    trainer = Trainer(system, make_examples(clips, system.pronouncer, report), report, baum_welch=False)
    for _ in range(2 * system.is_adapted):
        trainer.align(trainer.examples)
        trainer.adapt_speakers()
    trainer.reject(trainer.align(trainer.examples))
    reject_wrong_transcripts(trainer)
    return trainer
