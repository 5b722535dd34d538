"""`train_hybrid`: a network learns the pdfs that a GMM-HMM system finds in a corpus."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError, needs_extra
from latticework.models.features import mfcc
from latticework.models.gmm_hmm.folder import FILES, NETWORK, SYSTEM, load_gmm_system, load_hmm
from latticework.models.gmm_hmm.projection import DIMS
from latticework.train.data import FIVE_HOURS, Clip, Report, corpus_files, describe, job_digest, read_usable
from latticework.train.gmm_hmm import Trained
from latticework.train.gmm_hmm.examples import make_examples
from latticework.train.gmm_hmm.trainer import Trainer
from latticework.train.gmm_hmm.transcripts import reject_wrong_transcripts
from latticework.train.output import Output

with needs_extra("models"):
    import torch

from latticework.models.gmm_hmm.hybrid import save_frame_network, save_network
from latticework.nn.hardware import choose_device
from latticework.nn.tdnn import STEP, Tdnn
from latticework.nn.tdnnf import FactorisedTdnn, Shape
from latticework.train.loop import Course, Minibatch, Training
from latticework.train.mmi.course import HybridCourse
from latticework.train.mmi.speech import at_all_speeds, biphone_tree, gather_speech
from latticework.train.process_group import ProcessGroup, alone

_DEPTH, _DROPOUT = 4, 0.15
_CHUNKS, _OUTPUTS = 64, 32  # the sequences in a batch, and the frames that are labelled in each
_LEARNING_RATE, _WARM_UP = 3e-3, 0.05
_TEMPO_RANGE = 0.15
_DISTORTION = 0.2  # the size of the random error that is put into each sequence's fMLLR transform
_UNLABELLED = -100


def train_hybrid(
    corpus: StrPath,
    output: StrPath,
    source: StrPath,
    *,
    loss: Literal["mmi", "cross-entropy"] | None = None,
    epochs: int | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Trained:
    """Train a TDNN on the alignments of the GMM-HMM system in the folder `source`, and copy that along.

    The same call resumes training that was killed.

    Args:
        loss: what a factorised TDNN learns by. By default a plain one learns by cross-entropy.
        epochs: how often every third frame is seen. By default 24 for five hours, or 15 with a `loss`.
        device: a torch device; by default CUDA when there is one, else the CPU.
    """
    if not Path(source, SYSTEM).exists():
        raise FileError(source, "it is not a folder that `train hmm` wrote")
    if epochs is not None and epochs < 1:
        raise LatticeworkError(f"training takes at least one epoch, not {epochs}")
    if loss not in (None, "mmi", "cross-entropy"):
        raise LatticeworkError(f"the loss must be mmi or cross-entropy, not {loss!r}")
    system, hardware = load_gmm_system(Path(source)), choose_device(device)
    copied = [path for name in FILES if name != NETWORK and (path := Path(source, name)).exists()]
    target, report = Output(output, overwrite, [*copied, *corpus_files(corpus, encoding)]), Report()
    with threadpool_limits(1, "blas"):
        load = at_all_speeds if loss else lambda recording, rate: [mfcc(recording, rate)]
        usable, _ = read_usable(corpus, encoding, report, load, system.sample_rate)
        clips = [Clip(name, utterance.speaker, text, cepstra[0]) for name, utterance, text, cepstra in usable]
        trainer = Trainer(system, make_examples(clips, system.pronouncer, report), report, baum_welch=False)
        for _ in range(2 * system.is_adapted):
            trainer.align(trainer.examples)
            trainer.adapt_speakers()
        trainer.reject(trainer.align(trainer.examples))
        reject_wrong_transcripts(trainer)
    amount = sum(len(example.pdfs) for example in trainer.aligned) / FIVE_HOURS
    epochs = epochs or int(np.clip((15.5 if loss else 24) * amount**-0.3, 8, 40))
    width = 64 * int(np.clip(8 * amount**0.25 + 0.5, 2, 16))
    with alone(hardware) as group:
        if loss:
            with threadpool_limits(1, "blas"):
                speech = gather_speech(trainer, {each.name: each.loaded for each in usable})
            tree = biphone_tree(speech, system.phones, system.gmm.num_pdfs // 2)
            tdnn = FactorisedTdnn(Shape(DIMS, tree.num_pdfs, width, 3 * width // 16, 8), 0.1)
            course = HybridCourse(tdnn, speech, tree, epochs, loss == "mmi")
            Training(
                course, group, target, job_digest(describe(clips), system.fingerprint, epochs, loss)
            ).run()
            course.finish()
        else:
            network = Tdnn(DIMS, system.gmm.num_pdfs, width, _DEPTH, _DROPOUT)
            job = job_digest(describe(clips), system.fingerprint, epochs)
            Training(_FrameCourse(network, trainer, epochs, group), group, target, job).run()

    def write(folder: Path) -> None:
        if loss:
            save_network(tdnn, tree, system, folder / NETWORK)
        else:
            save_frame_network(network, folder / NETWORK)
        for path in copied:
            shutil.copyfile(path, folder / path.name)

    target.write_model(write)
    return Trained(load_hmm(target.folder, device), report)


class _FrameCourse(Course):
    """Cross-entropy on random stretches of the corpus, which lies end to end: features [T, DIMS], pdfs [T].

    Each utterance's edge frames are repeated, unlabelled, as they are when it is scored alone.
    """

    network: Tdnn
    weight_decay, largest_norm = 0.1, math.inf

    def __init__(self, network: Tdnn, trainer: Trainer, epochs: int, group: ProcessGroup) -> None:
        """Also sets what the network must know of the data: its spread, and each pdf's share."""
        self.network, self._group, reach = network, group, network.reach
        padded = (
            np.pad(trainer.features(each), ((reach, reach), (0, 0)), "edge") for each in trainer.aligned
        )
        features = torch.from_numpy(np.concatenate([each.astype(np.float16) for each in padded]))
        paths = [np.pad(each.pdfs, reach, constant_values=_UNLABELLED) for each in trainer.aligned]
        pdfs = torch.from_numpy(np.concatenate(paths)).long()
        self._features, self._pdfs = features, pdfs
        self.epoch_steps = [math.ceil(len(pdfs) / (STEP * _CHUNKS * _OUTPUTS))] * epochs

        deviation, mean = torch.std_mean(features[:: 1 + len(features) // 100_000].float(), dim=0)
        counts = pdfs[pdfs >= 0].bincount(minlength=len(network.log_prior)) + 10
        network.shift[:], network.scale[:] = mean, 1 / deviation.clamp_min(0.01)
        network.log_prior[:] = (counts / counts.sum()).log()

    def learning_rate(self, progress: float) -> float:
        return _LEARNING_RATE * min(progress / _WARM_UP, 1 - progress)

    def steps(self, epoch: int, first: int) -> Iterator[list[Minibatch]]:
        self._group.seed(epoch + 1)
        for _ in range(first, self.epoch_steps[epoch]):
            features, pdfs = self._stretches()
            yield [Minibatch((features, pdfs.to(features.device)), max(int((pdfs >= 0).sum()), 1))]

    def loss(self, network: torch.nn.Module, data: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        features, pdfs = data
        logits = network(features, STEP).flatten(0, 1).float()
        return torch.nn.functional.cross_entropy(logits, pdfs.flatten(), reduction="sum")

    def _stretches(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Their features, each at its own tempo and with its own distortion, and their labels."""
        network, reach, size = self.network, self.network.reach, len(self._pdfs)
        offsets = torch.arange(-reach, STEP * (_OUTPUTS - 1) + 1 + reach)
        tempo = 1 + _TEMPO_RANGE * (2 * torch.rand(_CHUNKS, 1) - 1)
        frames = (torch.randint(size, (_CHUNKS, 1)) + (offsets * tempo).round().long()) % size
        features = self._features[frames].to(network.shift.device).float()
        standard = (features - network.shift) * network.scale
        error = _DISTORTION / math.sqrt(DIMS) * torch.randn(_CHUNKS, DIMS + 1, DIMS).to(features.device)
        noise = standard @ error[:, 1:] + error[:, :1] * math.sqrt(DIMS)
        return features + noise / network.scale, self._pdfs[frames[:, reach:-reach:STEP]]
