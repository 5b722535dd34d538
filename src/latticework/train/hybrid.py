"""`train_hybrid`: a network learns the states that a GMM-HMM system finds in a corpus."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from latticework._runtime.files import StrPath, atomic_write, blame
from latticework.errors import FileError, LatticeworkError, needs_extra
from latticework.models.gmm_hmm.folder import FILES, NETWORK, SYSTEM, load_gmm_system, load_hmm
from latticework.models.gmm_hmm.projection import DIMS
from latticework.train.data import Report, digest, log, read_clips
from latticework.train.gmm_hmm import Trained
from latticework.train.gmm_hmm.examples import make_examples
from latticework.train.gmm_hmm.trainer import Trainer
from latticework.train.gmm_hmm.transcripts import reject_wrong_transcripts
from latticework.train.output import Output

with needs_extra("models"):
    import torch

from latticework.models.gmm_hmm.hybrid import as_arrays, as_tensors, save_network
from latticework.nn.hardware import choose_device, fast_arithmetic
from latticework.nn.tdnn import STEP, Tdnn

_FIVE_HOURS = 1_800_000
_DEPTH, _DROPOUT = 4, 0.15
_CHUNKS, _OUTPUTS = 64, 32  # the sequences in a batch, and the frames that are labelled in each
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 3e-3, 0.1, 0.05
_TEMPO_RANGE = 0.15
_DISTORTION = 0.2  # the size of the random error that is put into each sequence's speaker transform
_UNLABELLED = -100


def train_hybrid(
    corpus: StrPath,
    output: StrPath,
    source: StrPath,
    *,
    epochs: int | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> Trained:
    """Train a TDNN on the alignments of the GMM-HMM system in the folder `source`, and copy that along.

    The same call resumes training that was killed.

    Args:
        epochs: how often every third frame is seen. By default 24 for five hours, and fewer for more.
        device: a torch device; by default CUDA when there is one, else the CPU.
    """
    if not Path(source, SYSTEM).exists():
        raise FileError(source, "it is not a folder that `train hmm` wrote")
    if epochs is not None and epochs < 1:
        raise LatticeworkError(f"training takes at least one epoch, not {epochs}")
    system, hardware = load_gmm_system(Path(source)), choose_device(device)
    target, report = Output(output, overwrite, [Path(source, SYSTEM)]), Report()
    with threadpool_limits(1, "blas"):
        clips, _ = read_clips(corpus, encoding, report, system.sample_rate)
        trainer = Trainer(system, make_examples(clips, system.pronouncer, report), report, baum_welch=False)
        _align(trainer)
    amount = sum(len(example.pdfs) for example in trainer.aligned) / _FIVE_HOURS
    epochs = epochs or int(np.clip(24 * amount**-0.3, 8, 40))
    width = 64 * int(np.clip(8 * amount**0.25 + 0.5, 2, 16))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = Tdnn(DIMS, system.gmm.num_pdfs, width, _DEPTH, _DROPOUT).to(hardware)
        _fit(network, _Frames.of(trainer, network), epochs, target, digest(clips, system.fingerprint, epochs))

    target.clear_model()
    save_network(network, target.folder / NETWORK)
    for path in (Path(source, name) for name in reversed(FILES) if name != NETWORK):
        if path.exists():
            with blame(path), atomic_write(target.folder / path.name) as file:
                file.write(path.read_bytes())
    target.close()
    return Trained(load_hmm(target.folder, device), report)


def _align(trainer: Trainer) -> None:
    for _ in range(2 * trainer.model.is_adapted):
        trainer.align(trainer.examples)
        trainer.adapt_speakers()
    trainer.reject(trainer.align(trainer.examples))
    reject_wrong_transcripts(trainer)


class _Frames(NamedTuple):
    """The corpus end to end: float16 features [T, DIMS], and pdfs [T].

    Each utterance's edge frames are repeated, unlabelled, as they are when it is scored alone.
    """

    features: torch.Tensor
    pdfs: torch.Tensor

    @classmethod
    def of(cls, trainer: Trainer, network: Tdnn) -> "_Frames":
        """Also sets what the network must know of the data: its spread, and each pdf's share."""
        reach = network.reach
        padded = (
            np.pad(trainer.features(each), ((reach, reach), (0, 0)), "edge") for each in trainer.aligned
        )
        features = torch.from_numpy(np.concatenate([each.astype(np.float16) for each in padded]))
        paths = [np.pad(each.pdfs, reach, constant_values=_UNLABELLED) for each in trainer.aligned]
        pdfs = torch.from_numpy(np.concatenate(paths)).long()

        deviation, mean = torch.std_mean(features[:: 1 + len(features) // 100_000].float(), dim=0)
        counts = pdfs[pdfs >= 0].bincount(minlength=len(network.log_prior)) + 10
        network.shift[:], network.scale[:] = mean, 1 / deviation.clamp_min(0.01)
        network.log_prior[:] = (counts / counts.sum()).log()
        return cls(features, pdfs)

    def batch(self, network: Tdnn) -> tuple[torch.Tensor, torch.Tensor]:
        """Random stretches, each at its own tempo and with its own distortion, and their labels."""
        offsets = torch.arange(-network.reach, STEP * (_OUTPUTS - 1) + 1 + network.reach)
        tempo = 1 + _TEMPO_RANGE * (2 * torch.rand(_CHUNKS, 1) - 1)
        frames = (torch.randint(len(self.pdfs), (_CHUNKS, 1)) + (offsets * tempo).round().long()) % len(
            self.pdfs
        )
        pdfs = self.pdfs[frames[:, network.reach : -network.reach : STEP]]
        features = self.features[frames].to(network.shift.device).float()
        standard = (features - network.shift) * network.scale
        error = _DISTORTION / math.sqrt(DIMS) * torch.randn(_CHUNKS, DIMS + 1, DIMS).to(features.device)
        noise = standard @ error[:, 1:] + error[:, :1] * math.sqrt(DIMS)
        return features + noise / network.scale, pdfs.to(features.device)


def _fit(network: Tdnn, frames: _Frames, epochs: int, target: Output, job: str) -> None:
    optimizer = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True
    )
    steps = math.ceil(len(frames.pdfs) / (STEP * _CHUNKS * _OUTPUTS))
    for epoch in range(_restore(network, optimizer, target, job), epochs):
        torch.manual_seed(epoch + 1)
        loss = 0.0
        for step in range(epoch * steps, (epoch + 1) * steps):
            progress = (step + 0.5) / (epochs * steps)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(progress / _WARM_UP, 1 - progress)
            loss += _learn(network, optimizer, *frames.batch(network))
        moments = {
            f"{index}/{name}": tensor
            for index, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        target.save(job, as_arrays(network.state_dict() | moments), {"done": epoch + 1})
        log.info("Epoch %d of %d: log posterior %.3f a frame", epoch + 1, epochs, -loss / steps)


def _learn(
    network: Tdnn, optimizer: torch.optim.Optimizer, features: torch.Tensor, pdfs: torch.Tensor
) -> float:
    with fast_arithmetic(features.device):
        logits = network(features, STEP)
    total = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), pdfs.flatten(), reduction="sum")
    loss = total / (pdfs != _UNLABELLED).sum().clamp_min(1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def _restore(network: Tdnn, optimizer: torch.optim.Optimizer, target: Output, job: str) -> int:
    """Returns how many epochs are done."""
    if (saved := target.resume(job)) is None:
        return 0
    tensors, done = as_tensors(saved[0]), saved[1]["done"]
    network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        index, name = key.split("/")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    log.info("Resuming after epoch %d", done)
    return done
