"""A folder with an ONNX file and its tokens, as NeMo, sherpa-onnx and Optimum export CTC models.

No exporter puts the features into the graph. The names of its inputs, its metadata and the settings beside
it say which they are. Wrong features would give wrong words and no error, so anything else is refused.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from latticework._runtime.files import read_text
from latticework.errors import FileError, LatticeworkError, lack_of_memory
from latticework.models import Precision
from latticework.models.function import FunctionModel
from latticework.models.onnx import runtime
from latticework.models.onnx.spectra import FFT, WINDOW, MelBank, nemo_features, slaney_corners, standardized
from latticework.vocabulary import Vocabulary

Frontend = Callable[[np.ndarray], np.ndarray]
"""From mono samples to the graph's first input, with time as the first axis."""

_RATE = 16000
_TOKEN_FILES = ("tokens.txt", "vocab.json", "tokenizer.json", "tokenizer.model", "vocab.txt")
_TYPES = {"tensor(int64)": "i8", "tensor(int32)": "i4", "tensor(float16)": "f2"}
_NEMO_TYPES = ("EncDecCTCModel", "EncDecHybridRNNTCTC", "nemo-conformer-ctc")
# The settings of NeMo's AudioToMelSpectrogramPreprocessor that we follow, and those that only training reads.
_NEMO_SETTINGS: dict[str, tuple[Any, ...]] = {
    "sample_rate": (_RATE,),
    "window_size": (0.02, 0.025),
    "window_stride": (0.01,),
    "window": ("hann",),
    "normalize": ("per_feature", "NA", "", False, None),
    "n_fft": (FFT, None),
    "preemph": (0.97,),
    "lowfreq": (0,),
    "highfreq": (_RATE // 2, None),
    "log": (True,),
    "log_zero_guard_type": ("add",),
    "log_zero_guard_value": (2**-24,),
    "frame_splicing": (1,),
    "exact_pad": (False,),
    "mag_power": (2,),
    "mel_norm": ("slaney",),
    "_target_": ("nemo.collections.asr.modules.AudioToMelSpectrogramPreprocessor",),
}


class ExportedModel(FunctionModel):
    """It runs in the arithmetic in which it was exported. `load_model` describes the arguments."""

    def __init__(self, name: str, device: str | None = None, precision: Precision = "auto") -> None:
        self.name, file = name, _graph_file(Path(name))
        gpu = runtime.gpu_for(device)
        self.on_gpu = gpu is not None
        if device not in (None, "cpu") and not self.on_gpu:
            raise FileError(file, f"this ONNX Runtime cannot use {device}; onnxruntime-gpu can use cuda")
        vocabulary = _vocabulary(file.parent)
        try:
            session = runtime.session(file, packed=False)
            self._inputs = {each.name: _TYPES.get(each.type, "f4") for each in session.get_inputs()}
            self._frontend, rate = _frontend(file, session)
            columns = (session.get_outputs()[0].shape or [None])[-1]
            if isinstance(columns, int) and columns != len(vocabulary):
                raise FileError(
                    file, f"it has {columns} columns, for {len(vocabulary)} tokens with the blank"
                )
            del session
            self._network = runtime.Network(file.parent, gpu, file.name)
            super().__init__(self._logits, vocabulary, rate, thread_safe=True)
        except Exception as error:  # the errors of the runtime, of JSON and of YAML share no narrower class
            if isinstance(error, LatticeworkError) or lack_of_memory(error):
                raise
            raise FileError(file, f"it does not load: {' '.join(str(error).split())[:300]}") from error

    def _logits(self, clip: np.ndarray) -> np.ndarray:
        x = self._frontend(clip)
        given = {"input_values": x, "audio_signal": x.T, "x": x, "attention_mask": np.ones(len(x))}
        feeds = {name: np.array([given.get(name, len(x))], kind) for name, kind in self._inputs.items()}
        return self._network.run(**feeds)[0]


def _graph_file(folder: Path) -> Path:
    files = sorted(folder.glob("[!.]*.onnx"))
    if any("joint" in file.name or "joiner" in file.name for file in files):
        raise FileError(folder, "it holds a transducer, and only CTC models can be used")
    if (usual := folder / "model.onnx") not in files and files[1:]:
        names = ", ".join(file.name for file in files)
        raise FileError(folder, f"it holds {names}; name the one to use model.onnx")
    return usual if usual in files else files[0]


def _vocabulary(folder: Path) -> Vocabulary:
    file = next((folder / name for name in _TOKEN_FILES if (folder / name).is_file()), None)
    if file is None:
        raise FileError(folder, f"it needs the model's tokens, as one of {', '.join(_TOKEN_FILES)}")
    vocabulary = Vocabulary.load(file)
    if set("ƋƌƍƎ") <= vocabulary.alphabet:  # how icefall writes the first bytes of Chinese characters
        raise FileError(file, "icefall's byte-level pieces are not understood")
    return vocabulary


def _frontend(file: Path, session: Any) -> tuple[Frontend, int]:
    """With the sample rate."""
    shapes = {each.name: each.shape for each in session.get_inputs()}
    metadata = session.get_modelmeta().custom_metadata_map
    config = _settings(file.with_name("config.json")) | metadata
    kind = "GigaAM" if config.get("is_giga_am") else str(config.get("model_type", ""))
    if shapes.keys() - {"attention_mask"} == {"input_values"}:
        return _waveform(file.with_name("preprocessor_config.json"))
    if shapes.keys() - {"length"} == {"audio_signal"} and (not kind or kind.startswith(_NEMO_TYPES)):
        return _nemo(file, shapes["audio_signal"][1], config), _RATE
    if shapes.keys() == {"x", "x_lens"} and kind in ("zipformer2_ctc", "wenet_ctc"):
        return _kaldi(shapes["x"][2], kind), _RATE
    raise FileError(
        file,
        f"a model {f'of the type {kind} ' * bool(kind)}with the inputs {', '.join(list(shapes)[:6])} is not "
        "understood. Those that are take whole clips: NeMo's CTC models, sherpa-onnx's zipformer2_ctc and "
        "wenet_ctc, and Optimum's with input_values. For another, use latticework.FunctionModel",
    )


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(read_text(file)) if file.is_file() else {}


def _waveform(file: Path) -> tuple[Frontend, int]:
    if not (settings := _settings(file)):
        raise FileError(file, "it is needed, since it gives the sample rate and says how samples are scaled")
    return standardized if settings.get("do_normalize", True) else np.asarray, settings["sampling_rate"]


def _nemo(file: Path, bands: Any, config: dict[str, Any]) -> Frontend:
    """Without model_config.yaml, 80 or 128 bands mean the one recipe of Citrinet and all Conformers."""
    settings: dict[str, Any] = {
        "window_size": 0.025,
        "normalize": config.get("normalize_type", "per_feature"),
    }
    if (stated := file.with_name("model_config.yaml")).is_file():
        import yaml

        defaults = {"window_size": 0.02, "normalize": "per_feature", "features": 64}
        settings = defaults | yaml.safe_load(read_text(stated))["preprocessor"]
        bands, file = settings["features"], stated
    elif bands not in (80, 128):
        raise FileError(
            file, f"its {bands} bands need NeMo's model_config.yaml beside it, from the .nemo file"
        )
    for name, known in _NEMO_SETTINGS.items():
        if settings.get(name, known[0]) not in known:
            raise FileError(file, f"features with {name}={settings[name]} are not understood")
    size = round(settings["window_size"] * _RATE)
    bank = MelBank(slaney_corners(bands), np.pad(np.hanning(size), (WINDOW - size) // 2))
    return lambda clip: nemo_features(clip, bank, settings["normalize"] == "per_feature")


def _kaldi(bands: int, kind: str) -> Frontend:
    """WeNet's are Kaldi's own. Lhotse's, for icefall, differ in their scale and their highest band."""
    from latticework.models.features import filterbank, lhotse_filterbank

    return lambda clip: (filterbank if kind == "wenet_ctc" else lhotse_filterbank)(clip, _RATE, bands)
