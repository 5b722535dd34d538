"""The attention decoder of a model that `train ctc` made, as the searches use it."""

from collections.abc import Sequence

import numpy as np
import torch

from latticework.models.conformer import ConformerModel
from latticework.nn.attention_decoder import AttentionDecoder

_UNKNOWN_CHARACTER = -10.0  # left out for free, it would favour the texts that hold one


class ConformerRescorer:
    def __init__(self, model: ConformerModel, decoder: AttentionDecoder) -> None:
        self._model, self._decoder = model, decoder
        self.sample_rate, self.longest_seconds = model.sample_rate, model.longest_seconds
        self._numbers = {token: number for number, token in enumerate(model.vocabulary.tokens)}

    @torch.inference_mode()
    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given a clip of mono samples."""
        memory = self._model.hear(clip).memory
        if not len(memory):
            return np.zeros(len(texts))
        spelled = [self._model.vocabulary.match_case(text).replace(" ", "|") for text in texts]
        sequences = [[self._numbers[each] for each in text if each in self._numbers] for text in spelled]
        unknown = np.subtract([*map(len, spelled)], [*map(len, sequences)])
        return self._decoder.score(memory, sequences).cpu().numpy() + _UNKNOWN_CHARACTER * unknown

    def predictor(self, clip: np.ndarray) -> "_Predictor | None":
        """None if the clip is silent, which leaves nothing to attend to."""
        memory = self._model.hear(clip).memory
        return _Predictor(self._decoder, memory) if len(memory) else None


class _Predictor:
    @torch.inference_mode()
    def __init__(self, decoder: AttentionDecoder, memory: torch.Tensor) -> None:
        self._decoder = decoder
        self._scores, self._state = decoder.start(memory)

    def scores(self) -> np.ndarray:
        return self._scores.cpu().numpy()

    @torch.inference_mode()
    def extend(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        step = (torch.from_numpy(each).to(self._scores.device) for each in (parents, tokens))
        self._scores, self._state = self._decoder.step(self._state, *step)
