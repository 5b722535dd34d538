"""The operations that a recipe is made of. Each reads the aligned corpus, and improves the model."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter

import numpy as np

from latticework._runtime.threads import parallel_map
from latticework._runtime.workers import Workers
from latticework.models.gmm_hmm.aligner import BEAMS, Occupancy
from latticework.models.gmm_hmm.fmllr import MapStatistics
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import SpeakerTransform
from latticework.phones.phone_set import FIRST_SPEECH_PDF, STATES
from latticework.phones.utterance import UtteranceGraph
from latticework.train.data import Clip, Report, reporting
from latticework.train.gmm_hmm import mixtures, passes
from latticework.train.gmm_hmm.mixtures import MOMENTS, Statistics
from latticework.train.gmm_hmm.tying import grow_tree

_MLLT_FRAMES, _MLLT_PARTS = 200_000, 8
_NO_PATH = "its transcript could not be aligned with it"


@dataclass(eq=False)
class Example:
    """A clip with its words and their graph. Once aligned, it has the path's int32 [T] units and states."""

    clip: Clip
    words: list[str]
    graph: UtteranceGraph
    units: np.ndarray = field(init=False)
    states: np.ndarray = field(init=False)
    pdfs: np.ndarray = field(init=False)
    occupancy: Occupancy = field(init=False)

    def take_path(self, pdfs: np.ndarray) -> None:
        """Put each frame wholly in one pdf."""
        self.pdfs, self.occupancy = pdfs, path_occupancy(pdfs)

    def follow(self, path: passes.BestPath | None) -> bool:
        """Take the path over. Returns whether there is one."""
        if path is not None:
            self.units, self.states = path.units, path.states
            self.take_path(path.pdfs)
            self.occupancy = path.occupancy or self.occupancy
        return path is not None


def path_occupancy(pdfs: np.ndarray) -> Occupancy:
    weights, arrived = np.ones((2, len(pdfs)), np.float32)
    arrived[1:] = pdfs[1:] != pdfs[:-1]
    return Occupancy(np.arange(len(pdfs), dtype=np.int32), pdfs, weights, arrived)


class Trainer:
    """A model in training, with its corpus.

    Attributes:
        corpus: the examples as given.
        rejected: the reason for each one that is left out, by its index in `corpus`.
        examples: the others.
        aligned: those that the last alignment covered. The other operations read only these.
        score: the log-likelihood of a frame in the last pass.
    """

    def __init__(
        self,
        model: HmmModel,
        examples: list[Example],
        report: Report,
        baum_welch: bool,
        workers: Workers | None = None,
    ) -> None:
        self.model, self.examples, self.report, self.baum_welch = model, examples, report, baum_welch
        self.corpus = tuple(examples)
        self._workers = workers or Workers()
        self._shard_of = passes.assign_shards([example.clip for example in examples])
        self.aligned: list[Example] = []
        self.rejected: dict[int, str] = {}
        self.score = 0.0
        self.speakers = {
            name: model.speaker([example.clip.cepstra for example in spoken])
            for name, spoken in _by_speaker(examples).items()
        }

    def summary(self) -> str:
        gmm = self.model.gmm
        return f"{gmm.num_pdfs} states, {len(gmm.weights)} Gaussians, log-likelihood {self.score:.2f} a frame"

    def features(self, example: Example) -> np.ndarray:
        return self.model.features(example.clip.cepstra, self.speakers[example.clip.speaker])

    def reject(self, reasons: Mapping[Example, str]) -> None:
        self.rejected |= {index: reasons[each] for index, each in enumerate(self.corpus) if each in reasons}
        for example, reason in reasons.items():
            self.report.leave_out(example.clip, reason)
        self.examples = [example for example in self.examples if example not in reasons]
        self.aligned = [example for example in self.aligned if example not in reasons]
        if not self.examples:
            raise self.report.nothing_left()

    def align(self, examples: Sequence[Example]) -> dict[Example, str]:
        """Find each example's path. Returns those that have none, as `reject` takes them."""
        shards = self._shards(examples)
        # A pass works from graphs, and a lexicon is large to send.
        model = replace(self.model, make_pronouncer=None)  # type: ignore[arg-type]
        arguments = self._arguments(shards, "graph", attrgetter("graph"))
        found = self._workers.each(partial(passes.best_paths, model, self.baum_welch), arguments)
        members = [example for shard in shards.values() for example in shard]
        in_turn = reporting("Aligning", itertools.chain.from_iterable(found), len(members))
        paths = dict(zip(members, in_turn, strict=True))
        self.aligned = [example for example in examples if example.follow(paths[example])]
        failed = {example: _NO_PATH for example in examples if paths[example] is None}
        if not self.aligned:
            self.reject(failed)
            return self.align(self.examples)
        return failed

    def find_path(self, example: Example, beams: Sequence[float] = BEAMS) -> bool:
        shard = [example.clip], [self.speakers[example.clip.speaker]], [example.graph]
        return example.follow(*passes.best_paths(self.model, self.baum_welch, *shard, beams))

    def reestimate(self, gaussians: int = 0) -> None:
        """One step of EM. Then Gaussians are split, if there are fewer than `gaussians`."""
        old = self.model.gmm
        statistics = self._gather(old, attrgetter("occupancy"))
        frames = statistics.pdf_frames(old)
        gmm = mixtures.estimate(old.pdfs, statistics.moments)
        if gaussians > len(gmm.weights):
            gmm = mixtures.split(gmm, frames, gaussians, np.random.default_rng(0))
        self.model = replace(self.model, gmm=gmm, unadapted=gmm, transitions=statistics.transitions(old))
        self.score = statistics.score / sum(len(example.pdfs) for example in self.aligned)

    def start_afresh(self) -> None:
        """One Gaussian for each pdf, from the alignments alone."""
        self.model = replace(self.model, gmm=Gmm.flat(self.model.tree.num_pdfs))
        self.reestimate()

    def tie_states(self, leaves: int) -> None:
        """Grow a new tree, carry the alignments over to it, and start afresh."""
        shape = (len(self.model.phones),) * 3
        keys = {each: np.ravel_multi_index(each.graph.contexts.T, shape) for each in self.aligned}
        seen = np.unique(np.concatenate([np.unique(keys[each][each.units]) for each in self.aligned]))
        contexts = np.stack(np.unravel_index(seen, shape), axis=1).astype(np.int32)

        def untied(example: Example) -> np.ndarray:
            """Each frame's pdf if no two contexts shared any."""
            context_of_unit = np.searchsorted(seen, keys[example]).astype(np.int32)
            return context_of_unit[example.units] * STATES + example.states

        flat = Gmm.flat(len(seen) * STATES)
        moments = self._gather(flat, lambda each: path_occupancy(untied(each))).moments
        tree = grow_tree(self.model.phones, contexts, moments.reshape(-1, STATES, MOMENTS), leaves)
        tied = tree.pdfs(*contexts.T).ravel()
        for example in self.aligned:
            example.take_path(tied[untied(example)])
        self.model = replace(self.model, tree=tree)
        self.start_afresh()

    def estimate_lda(self) -> None:
        """Replace the projection. The GMM is void until training starts afresh."""
        arguments = self._arguments(self._shards(self.aligned), "pdfs", attrgetter("pdfs"))
        scatter = self._workers.total(partial(passes.scatter, self.model.tree.num_pdfs), arguments)
        projection = scatter.projection()
        self.model = replace(self.model, front_end=self.model.front_end._replace(projection=projection))

    def estimate_mllt(self) -> None:
        """MLLT: turn the features and the means so that diagonal Gaussians fit better."""
        model = self.model
        sample = self.aligned[:: 1 + sum(len(each.pdfs) for each in self.aligned) // _MLLT_FRAMES]

        def summarize(shard: Sequence[Example]) -> MapStatistics:
            pdfs = np.concatenate([example.pdfs for example in shard])
            speech = pdfs >= FIRST_SPEECH_PDF
            features = np.concatenate([*map(self.features, shard)])[speech]
            _, gaussians = model.gmm.follow(features, pdfs[speech])
            return MapStatistics.of_residuals(model.gmm, features, gaussians)

        count = min(_MLLT_PARTS, len(sample))
        parts = parallel_map(summarize, [sample[i::count] for i in range(count)])
        turn = sum(parts[1:], parts[0]).best_map()
        turn /= np.exp(np.linalg.slogdet(turn).logabsdet / len(turn))  # so that likelihoods stay comparable
        gmm = replace(model.gmm, means=(model.gmm.means @ turn.T).astype(np.float32))
        front_end = model.front_end._replace(projection=turn @ model.front_end.projection)
        self.model = replace(model, gmm=gmm, unadapted=gmm, front_end=front_end)

    def adapt_speakers(self) -> None:
        """Each speaker's fMLLR transform, for speaker-adaptive training (Anastasakos et al., 1996)."""
        spoken = _by_speaker(self.aligned)

        def adapt(name: str) -> SpeakerTransform:
            aligned = [(example.clip.cepstra, example.pdfs) for example in spoken.get(name, [])]
            return self.model.fit_transform(self.speakers[name], aligned)

        self.speakers = dict(zip(self.speakers, parallel_map(adapt, list(self.speakers)), strict=True))

    def estimate_unadapted(self) -> None:
        """The model of the first pass: the same Gaussians' frames, in the features before adaptation."""
        gmm = self.model.gmm
        moments = self._gather(gmm, attrgetter("occupancy"), unadapted=True).moments
        self.model = replace(self.model, unadapted=mixtures.estimate(gmm.pdfs, moments))

    def _gather(self, gmm: Gmm, path: Callable[[Example], Occupancy], unadapted: bool = False) -> Statistics:
        arguments = self._arguments(self._shards(self.aligned), "occupancy", path)
        return self._workers.total(partial(passes.moments, gmm, self.model.front_end, unadapted), arguments)

    def _shards(self, examples: Sequence[Example]) -> dict[int, list[Example]]:
        shards = defaultdict(list)
        for example in examples:
            shards[self._shard_of[example.clip.name]].append(example)
        return shards

    def _arguments(
        self, shards: Mapping[int, list[Example]], name: str, extra: Callable[[Example], object]
    ) -> list[tuple]:
        """For each shard of a pass: its clips, their speakers, and one more thing of each example."""
        keep = self._workers.keep
        return [
            (
                keep((shard, "clip"), [example.clip for example in examples]),
                keep((shard, "speaker"), [self.speakers[example.clip.speaker] for example in examples]),
                keep((shard, name), [*map(extra, examples)]),
            )
            for shard, examples in shards.items()
        ]


def _by_speaker(examples: Sequence[Example]) -> dict[str, list[Example]]:
    spoken = defaultdict(list)
    for example in examples:
        spoken[example.clip.speaker].append(example)
    return spoken
