"""Speech search and alignment: from per-frame scores to words with times."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that importing the package loads neither torch nor Numba.
_EXPORTS = {
    "errors": ["LatticeworkError", "FileError"],
    "vocabulary": ["Vocabulary"],
    "transcript": ["Emissions", "FrameWord", "Gap", "Hypothesis", "Phone", "Transcript", "Word"],
    "metrics": ["count_errors"],
    "io.formats": ["load", "render", "save"],
    "io.formats.convert": ["convert"],
    "lm.ngram": ["NGramLM"],
    "trellis.forced": ["Alignment", "forced_align"],
    "trellis.ctc": ["ctc_forward_backward", "ctc_trellis"],
    "trellis.dense.viterbi": ["viterbi"],
    "trellis.dense.forward_backward": ["forward_backward"],
    "trellis.dense.baum_welch": ["baum_welch", "Categorical", "Gaussian"],
    "search.hotwords": ["read_hotwords"],
    "search.greedy": ["greedy_decode", "GreedyDecoder"],
    "search.beam": ["BeamDecoder"],
    "trellis.prefix_scores": ["CTCPrefixScorer"],
    "search.attention": ["joint_decode"],
    "graph.compile": ["compile_graph"],
    "graph.decoding": ["DecodingGraph"],
    "search.graph": ["GraphDecoder"],
    "search.lattice": ["Lattice"],
    "train.gmm_hmm": ["train_hmm"],
    "train.hybrid": ["train_hybrid"],
    "train.ctc": ["train_ctc"],
    "io.lexicon": ["Lexicon"],
    "phones.graphones": ["G2P"],
    "models.features": ["filterbank", "mfcc"],
    "models.function": ["FunctionModel"],
    "models.rescorer": ["load_judge"],
    "models.registry": ["load_model"],
    "pipeline.transcription.transcriber": ["transcribe"],
    "pipeline.cutting.job": ["cut_corpus"],
    "pipeline.scores": ["transcribe_scores", "align_scores"],
    "pipeline.alignment": ["align"],
    "pipeline.transcription.streaming": ["stream", "LiveStream"],
    "pipeline.batch.corpora": ["transcribe_corpus", "align_corpus", "RunSummary"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("fst", "nn", "plot"):
        return import_module(f"latticework.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'latticework' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"latticework.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
