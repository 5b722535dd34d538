"""Fine-tuning a CTC model from Hugging Face."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from latticework.models.function import measure_stride
from latticework.models.hf.ctc import read_vocabulary
from latticework.models.hf.loading import load_parts, no_reports
from latticework.nn.tensor_file import add_checksum
from latticework.train.ctc.augment import spec_augment
from latticework.train.ctc.corpus import Example
from latticework.train.ctc.learner import BLANK, SPACE, Batch, Learner, Random, Recipe, character_vocabulary
from latticework.vocabulary import Vocabulary

_SHORTEST_SECONDS = 0.25
# The peak learning rate, and the fewest epochs and steps.
_ADAPTING, _RELEARNING = (5e-5, 2, 60), (1e-4, 10, 1500)
_FAMILIAR_SHARE = 0.9  # of the transcripts' characters


class PretrainedLearner(Learner):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.origin = name
        self.network, self._features, self._tokenizer = load_parts(
            name, "CTC", transformers.MODEL_FOR_CTC_MAPPING, transformers.AutoModelForCTC
        )
        self.vocabulary = read_vocabulary(self.network.config, self._tokenizer)
        self.sample_rate = self._features.sampling_rate
        self.stride = measure_stride(name, lambda clip: len(self.logits(clip)), self.sample_rate)
        self._effort = _ADAPTING

        self.network.requires_grad_(True)
        # The first layers know sound and not language, and take much of the time.
        if hasattr(self.network, "freeze_feature_encoder"):
            self.network.freeze_feature_encoder()
        # Its own masks would need a weight that many published models lack, and fail on short clips.
        self.network.config.apply_spec_augment = False

    def train(self, mode: bool = True) -> "PretrainedLearner":
        """Batch norm keeps its statistics: those of a few clips would be worse."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.eval()
        return self

    def fit_alphabet(self, examples: Sequence[Example]) -> None:
        """If the model cannot spell the transcripts, give it a new output layer, with their characters."""
        if all(self._can_spell(example.words) for example in examples):
            return
        old, new = self.vocabulary, character_vocabulary(examples)
        columns = self._columns | {BLANK: old.blank}
        sources = {
            row: columns[old.match_case(token)]
            for row, token in enumerate(new.tokens[1:], 1)
            if old.match_case(token) in columns
        }
        characters = old.match_case("".join(word for example in examples for word in example.words))
        if sum(character in columns for character in characters) < _FAMILIAR_SHARE * len(characters):
            self._effort = _RELEARNING
        self._replace_output(len(new), sources | {new.blank: old.blank})
        self.vocabulary, self._tokenizer = new, _character_tokenizer(new)
        del self._columns

    def _can_spell(self, words: Sequence[str]) -> bool:
        try:
            spelled = self.vocabulary.words(self.labels(words))
        except KeyError:
            return False
        return [word for word, _, _ in spelled] == [*map(self.vocabulary.match_case, words)]

    def _replace_output(self, size: int, sources: dict[int, int]) -> None:
        """Row i starts as the old row `sources[i]`, and a new token starts as unlikely as most are."""
        config = self.network.config
        layer = [each for each in self.network.children() if isinstance(each, nn.Linear | nn.Conv1d)][-1]
        for name, old in list(layer.named_parameters()):
            new = old.detach().mean(0) + 0.02 * torch.randn(size, *old.shape[1:])
            new[list(sources)] = old.detach()[list(sources.values())]
            setattr(layer, name, nn.Parameter(new))
        config.update({"vocab_size": size, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None})
        if hasattr(config, "blank_token_id"):
            config.blank_token_id = 0

    def labels(self, words: Sequence[str]) -> list[int]:
        if not hasattr(self._tokenizer, "backend_tokenizer"):
            return super().labels(words)
        # Word pieces must be the very ones that the model learned.
        return self._tokenizer.encode(self.vocabulary.match_case(" ".join(words)), add_special_tokens=False)

    def recipe(self, hours: float) -> Recipe:
        return Recipe.of(hours, *self._effort)

    def batch(self, clips: list[np.ndarray], labels: list[list[int]], length: int, rng: Random) -> Batch:
        """Many of these networks cannot mask padding. So they take it in, and learn that it is blank."""
        shortest = round(_SHORTEST_SECONDS * self.sample_rate)
        clips = [np.pad(clip, (0, max(shortest - len(clip), 0))) for clip in clips]
        rows = [self._inputs(clip, rng) for clip in clips]
        size = max(len(rows[0]) * length // len(clips[0]), *map(len, rows))
        inputs = torch.zeros(len(rows), size, *rows[0].shape[1:])
        for padded, row in zip(inputs, rows, strict=True):
            padded[: len(row)] = torch.from_numpy(row)
        return Batch(inputs.to(self.device), torch.full((len(rows),), size), labels)

    def _inputs(self, clip: np.ndarray, rng: Random) -> np.ndarray:
        """Normalised samples [T] or features [T, bands], whichever the network takes."""
        extracted = self._features(clip, sampling_rate=self.sample_rate, return_tensors="np")
        inputs = extracted[self.network.main_input_name][0]
        return inputs if rng is None else spec_augment(inputs, len(clip) / self.sample_rate, rng)

    def logits(self, clip: np.ndarray) -> Tensor:
        return self.network(self.batch([clip], [[]], len(clip), None).inputs).logits[0]

    def forward(self, batch: Batch) -> Tensor:
        logits = self.network(batch.inputs).logits
        return self.ctc_loss(logits, torch.full((len(logits),), logits.shape[1]), batch.labels)

    def save(self, folder: Path) -> None:
        with no_reports():
            for part in (self._features, self._tokenizer, self.network):
                part.save_pretrained(folder)
        for weights in folder.glob("*.safetensors"):
            add_checksum(weights)


def _character_tokenizer(vocabulary: Vocabulary) -> "transformers.Wav2Vec2CTCTokenizer":
    """Its constructor takes nothing but a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vocab.json")
        path.write_text(json.dumps({token: column for column, token in enumerate(vocabulary.tokens)}))
        return transformers.Wav2Vec2CTCTokenizer(
            path, pad_token=BLANK, word_delimiter_token=SPACE, bos_token=None, eos_token=None
        )
