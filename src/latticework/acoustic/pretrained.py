"""CTC models from Hugging Face."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers

from latticework.acoustic.model import AcousticModel
from latticework.vocabulary import Vocabulary

_SHORTEST_SECONDS = 0.1
_PROBE_SAMPLES = 30_720


class PretrainedModel(AcousticModel):
    def __init__(self, name: str, device: str | None, precision: str) -> None:
        self._network = transformers.AutoModelForCTC.from_pretrained(name, dtype=torch.float32).eval()
        self._features = transformers.AutoFeatureExtractor.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        config = self._network.config
        self.vocabulary = Vocabulary(
            tokenizer.convert_ids_to_tokens(range(config.vocab_size)), config.pad_token_id
        )
        self.sample_rate = 16000
        self.stride = 320 if config.model_type == "wav2vec2" else 1280

    @torch.inference_mode()
    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            self._network(**self._features(c, sampling_rate=16000, return_tensors="pt"))
            .logits[0]
            .log_softmax(-1)
            .numpy()
            for c in clips
        ]
