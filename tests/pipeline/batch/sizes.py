"""A job that needs no model, and a way to compare runs."""

import latticework as lw
from latticework.io.corpus import read_corpus
from latticework.io.outputs import Outputs
from latticework.pipeline.batch import Group, Product
from latticework.pipeline.batch.runner import run_corpus


class Sizes:
    """Knows nothing of speech: each file's share of its folder's bytes."""

    def __init__(self, mark):
        self.mark = mark

    def fingerprint(self):
        return self.mark

    def text(self, utterance):
        return ""

    def groups(self, utterances):
        return {
            each.id: Group(
                each.speaker, [other.audio for other in utterances if other.speaker == each.speaker]
            )
            for each in utterances
        }

    def load(self):
        return lambda audio: audio.path.stat().st_size

    def threads_per_process(self):
        return None

    def prepare(self, size, group):
        if not (total := sum(map(size, group.recordings))):
            raise lw.LatticeworkError("all are empty")
        return total

    def run(self, size, utterance, total, watch):
        return Product(f"{size(utterance.audio)}{self.mark}{total}".encode(), {"total": total})


def measure(output, mark="/"):
    return sorted(run_corpus(Sizes(mark), read_corpus("corpus"), Outputs(output, ".size")))


def contents(folder):
    """What `diff -r` compares: all files, the hidden ones too."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
