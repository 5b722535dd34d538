"""`train_hmm`: from a corpus to the folder of a GMM-HMM system."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latticework._runtime.files import StrPath
from latticework._runtime.rehearsal import expect_kernels
from latticework._runtime.workers import open_workers
from latticework.errors import LatticeworkError
from latticework.io.lexicon import Lexicon
from latticework.models.gmm_hmm.folder import load_gmm_system, pack, save_hmm, unpack
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import FrontEnd, SpeakerTransform, delta_projection, speech_sum
from latticework.phones.phone_set import PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer
from latticework.phones.tree import ContextTree
from latticework.train.data import Report, corpus_files, count_frames, describe, job_digest, log, read_clips
from latticework.train.gmm_hmm.examples import make_examples, new_pronouncer
from latticework.train.gmm_hmm.recipe import STAGES, Stage, finish, plan
from latticework.train.gmm_hmm.rehearsals import HMM_TRAINING
from latticework.train.gmm_hmm.trainer import Example, Trainer
from latticework.train.gmm_hmm.transcripts import transcript_lm
from latticework.train.output import Output


class Trained(NamedTuple):
    """The model, as loaded from its new folder, and what was wrong with the corpus."""

    model: HmmModel
    report: Report


def train_hmm(
    corpus: StrPath,
    output: StrPath,
    lexicon: StrPath | Lexicon | None = None,
    *,
    stage: Stage = "sat",
    baum_welch: bool = False,
    encoding: str = "utf-8",
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Trained:
    """Train a GMM-HMM system into the folder `output`. The same call resumes training that was killed.

    Args:
        lexicon: by default words are spelled in their letters, and Chinese in pinyin.
        stage: the last one: monophones, tied triphones, LDA+MLLT, or speaker-adaptive training.
        baum_welch: learn from the posteriors of all paths, and not from the best path alone.
        overwrite: replace a model that the folder holds.
        scheduler: the address of a Dask scheduler, whose workers then align and gather the statistics.
    """
    if stage not in STAGES:
        raise LatticeworkError(f"the stage must be one of {', '.join(STAGES)}, not {stage!r}")
    inputs = corpus_files(corpus, encoding)
    if lexicon is not None and not isinstance(lexicon, Lexicon):
        inputs, lexicon = [lexicon, *inputs], Lexicon.load(lexicon, encoding)
    target, report = Output(output, overwrite, inputs), Report()
    expect_kernels(HMM_TRAINING)
    with open_workers(scheduler) as workers:
        clips, sample_rate = read_clips(corpus, encoding, report)
        pronouncer = new_pronouncer(lexicon, clips)
        names = tuple(sorted({*pronouncer.phones.bases, *pronouncer.lexicon.phones}))
        job = job_digest(describe(clips), stage, baum_welch, names)
        if saved := target.resume(job):  # the first release numbered sil and spn as it did any other phone
            pronouncer = replace(pronouncer, phones=PhoneSet(saved[1]["phones"]))
        examples = make_examples(clips, pronouncer, report)
        model = _flat_model(pronouncer, sample_rate, examples)
        trainer = Trainer(model, examples, report, baum_welch, workers)
        steps = plan(stage, count_frames([example.clip for example in examples]))
        first = _restore(trainer, *saved, target.checkpoint) if saved else 0
        for done, step in enumerate(steps[first:], first + 1):
            step.run(trainer)
            _save(trainer, target, job, done)
            log.info("Step %d of %d, %s: %s", done, len(steps), step.stage, trainer.summary())
        finish(trainer, steps[-1].stage)
    lm = transcript_lm([example.words for example in trainer.examples], pronouncer)
    target.write_model(lambda folder: save_hmm(trainer.model, lm, folder))
    return Trained(load_gmm_system(target.folder), report)


def _flat_model(pronouncer: Pronouncer, sample_rate: int, examples: Sequence[Example]) -> HmmModel:
    tree = ContextTree.monophone(pronouncer.phones)
    gmm, transitions = Gmm.flat(tree.num_pdfs), Transitions.of(np.full(tree.num_pdfs, 0.75))
    total, frames = speech_sum([example.clip.cepstra for example in examples])
    front_end = FrontEnd(delta_projection(), total / frames)
    return HmmModel(
        sample_rate, pronouncer.phones, tree, transitions, front_end, gmm, gmm, 0.5, lambda: pronouncer
    )


def _save(trainer: Trainer, target: Output, job: str, done: int) -> None:
    arrays, meta = pack(trainer.model)
    transforms = [speaker.transform for speaker in trainer.speakers.values() if speaker.transform is not None]
    progress = {"done": done, "rejected": trainer.rejected}
    target.save(job, arrays | {"transforms": np.array(transforms)}, meta | progress)


def _restore(trainer: Trainer, arrays: dict[str, np.ndarray], meta: dict[str, Any], path: Path) -> int:
    """Returns how many steps are done."""
    trainer.model = unpack(arrays, meta, path, trainer.model.make_pronouncer)
    for name, transform in zip(list(trainer.speakers), arrays["transforms"], strict=False):
        trainer.speakers[name] = SpeakerTransform(trainer.speakers[name].mean, transform)
    trainer.reject({trainer.corpus[int(index)]: reason for index, reason in meta["rejected"].items()})
    log.info("Resuming after step %d", meta["done"])
    return meta["done"]
