"""Whisper as a judge of texts that another model proposed."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.functional import gelu

from latticework.errors import LatticeworkError
from latticework.models.hf.loading import load_parts
from latticework.nn.hardware import choose_device, device_memory
from latticework.search.attention_tree import TokenTree, token_tree
from latticework.text import is_han

# Whisper is trained on clips padded to 30 s, and needs that to stop writing. To judge, a little will do.
_SILENCE_SECONDS = 2
_SEGMENT_SECONDS = 20.0
_NODES_AT_ONCE = 64  # each has a logit for all 50,000 tokens
_MULTILINGUAL_TOKENS = 51_865  # an English-only model has one fewer, and takes no language
_MARKS = ("startoftranscript", "endoftext", "translate", "transcribe", "notimestamps", "en", "zh")


class WhisperRescorer:
    """Any size of Whisper, or a model fine-tuned from one. It may be shared between threads."""

    def __init__(self, name: str, device: str | None) -> None:
        self._device = choose_device(device)
        self._network, self._features, self._tokenizer = load_parts(
            name,
            "Whisper",
            [transformers.WhisperConfig],
            transformers.WhisperForConditionalGeneration,
            self._device,
        )
        known, config = self._tokenizer.get_vocab(), self._network.config
        self._marks = {mark: known.get(f"<|{mark}|>", config.vocab_size) for mark in _MARKS}
        if max(self._marks.values()) >= config.vocab_size:
            raise LatticeworkError(f"{name}: its tokenizer is missing, or is not Whisper's")
        self._is_multilingual = config.vocab_size >= _MULTILINGUAL_TOKENS
        self.sample_rate = self._features.sampling_rate
        self.longest_seconds = min(_SEGMENT_SECONDS, self._features.chunk_length)

    @torch.inference_mode()
    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given a clip of mono samples. The likeliest text comes first.

        Spaces cannot be heard, so texts that differ in nothing else share the score of the first of them,
        and Whisper's own habits ("today", "to day") count for nothing.
        """
        unspaced = [text.replace(" ", "") for text in texts]
        firsts, places = np.unique([unspaced.index(text) for text in unspaced], return_inverse=True)
        with device_memory(self._device):
            return self._score_as_written(clip, [texts[first] for first in firsts])[places]

    def _score_as_written(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        # Whisper writes no words in capitals, and puts a space before each word but a Chinese one.
        lowered = [text.lower() if text.isupper() else text for text in texts]
        spaced = [" " + text if text and not is_han(text[0]) else text for text in lowered]
        sequences = self._tokenizer(spaced, add_special_tokens=False).input_ids
        language = self._marks["zh" if is_han(texts[0]) else "en"]
        if len(self._prompt(language)) + max(map(len, sequences)) > self._network.config.max_target_positions:
            return np.zeros(len(texts))  # no opinion

        memory = self._listen(clip)
        scores, languages = self._score(memory, language, sequences)
        # Whisper often takes an accent for another language, so the text has a say too.
        if self._is_multilingual and (heard := self._likeliest_language(languages)) != language:
            rival, _ = self._score(memory, heard, sequences)
            if rival[0] + languages[heard] > scores[0] + languages[language]:
                return rival
        return scores

    def _prompt(self, language: int) -> list[int]:
        task = [language, self._marks["transcribe"]] if self._is_multilingual else []
        return [self._marks["startoftranscript"], *task, self._marks["notimestamps"]]

    def _likeliest_language(self, logits: np.ndarray) -> int:
        first = self._marks["en"]
        return first + int(logits[first : self._marks["translate"]].argmax())

    def _listen(self, clip: np.ndarray) -> Tensor:
        """The encoder's output [1, T, width]."""
        seconds = min(math.ceil(len(clip) / self.sample_rate) + _SILENCE_SECONDS, self._features.chunk_length)
        bands = self._features(
            clip, sampling_rate=self.sample_rate, max_length=seconds * self.sample_rate, return_tensors="pt"
        ).input_features
        encoder = self._network.model.encoder
        positions = encoder.embed_positions.weight
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(bands.to(positions))))).mT.contiguous()
        hidden = hidden + positions[: hidden.shape[1]]
        for layer in encoder.layers:
            hidden = layer(hidden, None)
        return encoder.layer_norm(hidden)

    def _score(
        self, memory: Tensor, language: int, sequences: list[list[int]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each sequence's log-probability, and those [V] of the first token, which names the language."""
        tree = token_tree(self._prompt(language), sequences, self._marks["endoftext"])
        hidden, picked = self._read(memory, tree), []
        for start in range(0, len(hidden), _NODES_AT_ONCE):
            scores = self._network.proj_out(hidden[start : start + _NODES_AT_ONCE]).log_softmax(1)
            steps = slice(*tree.nodes.searchsorted([start, start + _NODES_AT_ONCE]))
            picked.append(scores[tree.nodes[steps] - start, tree.targets[steps]])
            if start == 0:
                languages = scores[0].cpu().numpy()
        return tree.totals(torch.cat(picked).cpu().numpy()), languages

    def _read(self, memory: Tensor, tree: TokenTree) -> Tensor:
        """The decoder's output [N, width]. As one sequence, the tree has the memory projected once."""
        tokens, visible = (torch.from_numpy(each).to(self._device) for each in (tree.tokens, tree.visible))
        return self._network.model.decoder(
            input_ids=tokens[None],
            position_ids=visible.sum(1)[None] - 1,
            attention_mask=torch.where(visible, 0.0, -torch.inf).to(memory)[None, None],
            encoder_hidden_states=memory,
            use_cache=False,
        ).last_hidden_state[0]
