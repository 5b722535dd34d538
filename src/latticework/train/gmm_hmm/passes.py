"""The passes over a whole corpus, as functions of one shard that can run on any worker.

A shard arrives as lists with an entry for each utterance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework.models.gmm_hmm.aligner import BEAMS, Aligner, Occupancy
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import FrontEnd, SpeakerTransform, project, windows
from latticework.phones.phone_set import FIRST_SPEECH_PDF
from latticework.phones.utterance import UtteranceGraph
from latticework.train.data import FIVE_HOURS, Clip, count_frames, in_runs
from latticework.train.gmm_hmm.lda import Scatter
from latticework.train.gmm_hmm.mixtures import Statistics


class BestPath(NamedTuple):
    """int32 [T] each, and for Baum-Welch the posteriors of all paths."""

    units: np.ndarray
    states: np.ndarray
    pdfs: np.ndarray
    occupancy: Occupancy | None


def assign_shards(clips: Sequence[Clip]) -> dict[str, int]:
    """A shard for each clip's name. It depends on the corpus alone, and so do the last bits of every sum.

    There are 16 for five hours. Each costs a set of statistics, which grows with the corpus too.
    """
    frames = count_frames(clips)
    count = 2 ** max(round(np.log2(16 * (frames / FIVE_HOURS) ** 0.5)), 2)
    starts = np.cumsum([0, *(len(clip.cepstra) for clip in clips[:-1])])
    return {clip.name: int(start * count // frames) for clip, start in zip(clips, starts, strict=True)}


def best_paths(
    model: HmmModel,
    baum_welch: bool,
    clips: list[Clip],
    speakers: list[SpeakerTransform],
    graphs: list[UtteranceGraph],
    beams: Sequence[float] = BEAMS,
) -> list[BestPath | None]:
    matrices = _matrices(model.front_end, clips, speakers)

    def find(index: int) -> BestPath | None:
        clip, graph, gmm = clips[index], graphs[index], model.gmm_for(speakers[index])
        features = project(clip.cepstra, matrices[clip.speaker])
        aligner = Aligner(graph, model.tree.pdfs_of(graph.contexts), model.transitions, gmm, features)
        if (found := aligner.best_states(beams)) is None:
            return None
        return BestPath(*found, aligner.pdfs[found], aligner.occupancy(beams) if baum_welch else None)

    return [*in_runs(find, range(len(clips)))]


def _matrices(front: FrontEnd, clips: list[Clip], speakers: list[SpeakerTransform]) -> dict[str, np.ndarray]:
    by_name = {clip.speaker: speaker for clip, speaker in zip(clips, speakers, strict=True)}
    return {name: front.matrix(speaker) for name, speaker in by_name.items()}


def moments(
    gmm: Gmm,
    front_end: FrontEnd,
    unadapted: bool,
    clips: list[Clip],
    speakers: list[SpeakerTransform],
    occupancies: list[Occupancy],
) -> Statistics:
    """With `unadapted`, frames are shared out by their adapted features, but the plain ones are added up."""
    matrices, statistics = _matrices(front_end, clips, speakers), Statistics.empty(gmm)
    for clip, speaker, occupancy in zip(clips, speakers, occupancies, strict=True):
        observed = scored = project(clip.cepstra, matrices[clip.speaker])
        if unadapted:
            observed = project(clip.cepstra, front_end.matrix(SpeakerTransform(speaker.mean)))
        statistics.gather(gmm, occupancy, scored, observed)
    return statistics


def scatter(
    num_pdfs: int, clips: list[Clip], speakers: list[SpeakerTransform], paths: list[np.ndarray]
) -> Scatter:
    """What LDA needs, from a pdf for each frame."""
    total = Scatter.empty(num_pdfs)
    for clip, speaker, pdfs in zip(clips, speakers, paths, strict=True):
        speech = pdfs >= FIRST_SPEECH_PDF
        total.gather(windows(clip.cepstra - speaker.mean.astype(np.float32))[speech], pdfs[speech])
    return total
