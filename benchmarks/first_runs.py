"""How much longer each feature takes with no kernel compiled, as a whole process.

python benchmarks/first_runs.py [NAME]...

Each begins with empty caches of its own. The features of HMM models take the one that `hmm_training.py speed`
leaves. `transcription.py startup` and `edges.py first` have the first runs of the default models.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import CACHE, DATA, best_time, report

EXAMPLE = Path(__file__).parents[1] / "examples" / "lighthouse"
AUDIO, TEXT, HMM = EXAMPLE.with_suffix(".flac"), EXAMPLE.with_suffix(".txt"), CACHE / "hmm" / "sat"
SETTING = """import numpy as np, latticework as lw
from latticework import fst
tokens, scores = lw.Vocabulary(["<pad>", "|", "a", "b"], 0), np.log(np.full((9, 4), 0.25))
"""
LOSS = "import torch; scores = torch.zeros(9, 9, 4, requires_grad=True); "


def command(*words):
    return ["-m", "latticework", *words]


def program(line):
    return ["-c", SETTING + line]


FEATURES = {
    "lm": command("lm", TEXT, "-o", "new.arpa", "--overwrite"),
    "beam": program("lw.BeamDecoder(tokens, lw.NGramLM.train(['ab ba'])).decode(scores)"),
    "graph": program("lw.GraphDecoder(lw.compile_graph(tokens, lw.NGramLM.train(['ab ba']))).decode(scores)"),
    "fst": program("a = fst.Fst.linear([1]); fst.minimize(fst.determinize(fst.compose(a, a)))"),
    "forced_align": program("lw.forced_align(scores, [2, 3])"),
    "viterbi": program("lw.viterbi(scores[0], scores[:4], scores)"),
    "ctc_loss": program(
        LOSS + "lw.nn.ctc_loss(scores, torch.ones(9, 1).long(), [9] * 9, [1] * 9).backward()"
    ),
    "graph_score": program(LOSS + "lw.nn.graph_score(scores, fst.Fst.linear([1] * 9)).sum().backward()"),
    "hmm_train": command("train", "hmm", DATA / "digits" / "test", "-o", "model", "--overwrite"),
    "hmm_transcribe": command("transcribe", AUDIO, "--model", HMM, "--lm-text", TEXT),
    "hmm_align": command("align", AUDIO, TEXT, "--model", HMM),
}


def first_and_later(arguments):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "LATTICEWORK_CACHE": f"{folder}/cache"}
        options = {"cwd": folder, "env": os.environ | caches, "capture_output": True, "check": True}
        return [
            best_time(lambda: subprocess.run([sys.executable, *arguments], **options), 1)[0] for _ in "12"
        ]


if __name__ == "__main__":
    for name in sys.argv[1:] or FEATURES:
        first, later = first_and_later(FEATURES[name])
        report(name, f"{first:.1f} s, then {later:.1f} s", "10 s more", first <= later + 10)
