"""Setting training up: the corpus, the network, the recipe and the folder."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from latticework._runtime.environment import variables
from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError, OptionsError
from latticework.models import SAFETENSORS
from latticework.models.conformer import WEIGHTS
from latticework.models.gmm_hmm.folder import SYSTEM
from latticework.nn.tensor_file import load_tensors, save_tensors
from latticework.train.ctc.batches import Batches
from latticework.train.ctc.corpus import Example, hold_out, read_examples
from latticework.train.ctc.course import CtcCourse
from latticework.train.ctc.learner import Learner, Recipe
from latticework.train.ctc.scratch import ConformerLearner
from latticework.train.data import Report, corpus_files, job_digest, log
from latticework.train.loop import History, Training
from latticework.train.output import CheckpointFile, Output
from latticework.train.process_group import ProcessGroup, join_group
from latticework.trellis.targets import frames_needed

_PART_SECONDS = 60  # of audio in the network at once, which bounds the memory that training takes
_KERNEL_CACHE = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"
_HUGGING_FACE_FILES = (
    *("config.json", SAFETENSORS, "preprocessor_config.json", "processor_config.json"),
    *(
        "tokenizer_config.json",
        "tokenizer.json",
        "vocab.json",
        "added_tokens.json",
        "special_tokens_map.json",
    ),
)
_CHECKPOINT = CheckpointFile("checkpoint.safetensors", save_tensors, load_tensors)


class TrainedNetwork(NamedTuple):
    """The model's folder, how training went, and what was wrong with the corpus."""

    folder: Path
    history: History
    report: Report


def train_ctc(
    corpus: StrPath,
    output: StrPath,
    init: StrPath | None = None,
    *,
    attention_weight: float = 0.0,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_seconds: float | None = None,
    held_out: StrPath | None = None,
    device: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> TrainedNetwork:
    """Train a CTC network into the folder `output`. The same call resumes training that was killed.

    Under torchrun, every process makes the same call. Settings left at None follow from the corpus's size.

    Args:
        init: a Hugging Face CTC model to fine-tune, by id or folder. Without it, a Conformer is made.
        attention_weight: the share of the loss that a Transformer decoder gets; 0 trains none.
        learning_rate: at its peak.
        batch_seconds: the audio of one step, over all processes.
        held_out: a corpus for the error rate of each epoch. By default, a few utterances are set aside.
        device: a torch device; by default CUDA when there is one, else the CPU.
        overwrite: replace a model that the folder holds.
    """
    chosen = _checked(epochs=epochs, learning_rate=learning_rate, batch_seconds=batch_seconds)
    if not 0 <= attention_weight < 1:
        raise OptionsError(f"the attention weight must be at least 0 and below 1, not {attention_weight}")
    if init is not None and attention_weight:
        raise OptionsError("--init and --attention-weight cannot be used together")
    inputs = corpus_files(corpus, encoding) + (corpus_files(held_out, encoding) if held_out else [])
    inputs += Path(init).glob("*") if init else []
    # What an earlier model left must go, or it would be loaded with the new one or for it. But where neither
    # is one for transformers, a config.json is the user's own.
    for_transformers = init is not None or Path(output, SAFETENSORS).exists()
    files, report = (SYSTEM, WEIGHTS, *_HUGGING_FACE_FILES * for_transformers), Report()
    # torch keeps 1,024 compiled CPU kernels, too few for the shapes of a run's parts, and has no setter.
    with variables(**{_KERNEL_CACHE: os.environ.get(_KERNEL_CACHE, "8192")}), join_group(device) as group:
        folder = group.from_leader(lambda: Output(output, overwrite, inputs, files, _CHECKPOINT))
        learner, examples = _new_learner(corpus, init, attention_weight, encoding, report)
        if held_out is None:
            examples, tests = hold_out(examples)
        else:
            tests, _ = read_examples(held_out, encoding, report, learner.sample_rate)
        recipe, batches = _plan(learner, examples, chosen, group)
        if group.leads:
            _introduce(learner, batches, tests, report)
        # The rate is left out, so that a run that diverged can go on with a lower one.
        settings = learner.origin, attention_weight, recipe.epochs, batches.seconds, batches.parts
        job = job_digest([(example.words, example.length) for example in examples], *settings)
        if group.sum([job != group.from_leader(lambda: job)]) != [0]:
            raise LatticeworkError("the processes were given different corpora or options")
        course = CtcCourse(learner, batches, tests or examples, recipe, group, folder.folder)
        history = Training(course, group, folder, job).run()
        group.from_leader(lambda: folder.write_model(learner.save))
    return TrainedNetwork(Path(output), history, report)


def _checked(**settings: float | None) -> dict[str, float]:
    chosen = {name: value for name, value in settings.items() if value is not None}
    for name, value in chosen.items():
        if not 0 < value < math.inf or (name == "epochs" and not isinstance(value, int)):
            kind = "a whole number" if name == "epochs" else "a number"
            raise OptionsError(f"the {name.replace('_', ' ')} must be {kind} above 0, not {value}")
    return chosen


def _new_learner(
    corpus: StrPath, init: StrPath | None, attention_weight: float, encoding: str, report: Report
) -> tuple[Learner, list[Example]]:
    """The network for a corpus, and the examples that have room for their texts in its frames."""
    learner: Learner
    if init is None:
        examples, sample_rate = read_examples(corpus, encoding, report, None)
        learner = ConformerLearner(examples, sample_rate, attention_weight)
    else:
        from latticework.train.ctc.finetune import PretrainedLearner  # transformers is slow to import

        learner = PretrainedLearner(os.fspath(init))
        examples, _ = read_examples(corpus, encoding, report, learner.sample_rate)
        learner.fit_alphabet(examples)
    fitting = []
    for example in examples:
        if frames_needed(learner.labels(example.words)) <= -(-example.length // learner.stride):
            fitting.append(example)
        else:
            report.skipped[example.name] = "it is too short for its transcript"
    if not fitting:
        raise report.nothing_left()
    return learner, fitting


def _plan(
    learner: Learner, examples: Sequence[Example], chosen: dict[str, float], group: ProcessGroup
) -> tuple[Recipe, Batches]:
    hours = sum(example.length for example in examples) / learner.sample_rate / 3600
    recipe = learner.recipe(hours)._replace(**chosen)  # type: ignore[arg-type]
    # The parts come in pairs, so that one process and two take the very same steps.
    unit = math.lcm(2, group.size)
    parts = unit * math.ceil(min(recipe.batch_seconds, hours * 3600) / _PART_SECONDS / unit)
    return recipe, Batches(examples, learner.sample_rate, min(recipe.batch_seconds, hours * 3600), parts)


def _introduce(learner: Learner, batches: Batches, tests: Sequence[Example], report: Report) -> None:
    minutes = sum(example.length for example in batches.examples) / learner.sample_rate / 60
    log.info(
        "%d recordings, %.1f minutes at %d Hz; %d more held out, and %d left out",
        *(len(batches.examples), minutes, learner.sample_rate, len(tests), len(report.skipped)),
    )
    if not tests:
        log.warning("With so few recordings, the error rates below are measured on the training data")
    log.info(
        "%.1f M weights, %d tokens, frames of %.0f ms",
        sum(weight.numel() for weight in learner.parameters()) / 1e6,
        *(len(learner.vocabulary), 1000 * learner.stride / learner.sample_rate),
    )
