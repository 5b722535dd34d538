"""Kaldi's binaries, taken through the stages of its Mini LibriSpeech recipe with that recipe's settings.

Two jobs run side by side. The lexicon holds only the corpus's words, which spares Kaldi some time.
"""

import math
import os
import subprocess
import time
from itertools import pairwise

from latticework.phones.phone_set import PhoneSet

JOBS = (1, 2)
MONOPHONE_REALIGNMENTS = (*range(1, 11), 12, 14, 16, 18, 20, 23, 26, 29, 32, 35, 38)
TRANSFORM_PASSES = (2, 4, 6, 12)
SILENCES = "1:2"
ALIGN = "gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1"
SPEECH_POSTERIORS = f"ali-to-post ark:ali.JOB ark:- | weight-silence-post 0 {SILENCES} mdl ark:- ark:-"
NORMALISED = "ark,s,cs:apply-cmvn --utt2spk=ark:utt2spk.JOB ark:cmvn.JOB scp:{}.JOB ark:- |"
SHORT, DELTAS = (f"{NORMALISED.format(name)} add-deltas ark:- ark:- |" for name in ("short", "feats"))
SPLICED = f"{NORMALISED.format('feats')} splice-feats --left-context=3 --right-context=3 ark:- ark:- |"
PROJECTED = f"{SPLICED} transform-feats lda ark:- ark:- |"
ADAPTED = f"{PROJECTED} transform-feats --utt2spk=ark:utt2spk.JOB ark:trans.JOB ark:- ark:- |"


class Recipe:
    def __init__(self, binaries, folder, utterances, lexicon):
        self.folder = folder
        self.environment = os.environ | {
            "PATH": f"{binaries}:{os.environ['PATH']}",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        words = sorted({word for item in utterances for word in item.text.split() if lexicon.lookup(word)})
        self._write_corpus(utterances, {word: number for number, word in enumerate(words, 2)})
        self._write_language(words, lexicon)

    def run(self, command):
        """A command with JOB in it runs once for each job."""
        commands = [command.replace("JOB", str(job)) for job in JOBS] if "JOB" in command else [command]
        with (self.folder / "log").open("w") as log:
            options = {"cwd": self.folder, "env": self.environment, "stderr": log}
            jobs = [subprocess.Popen(["bash", "-o", "pipefail", "-c", each], **options) for each in commands]
            if {job.wait() for job in jobs} != {0}:
                raise RuntimeError(f"{command}\n{(self.folder / 'log').read_text()[-2000:]}")

    def write(self, name, rows):
        (self.folder / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

    def _write_corpus(self, utterances, word_numbers):
        speakers = sorted({item.speaker for item in utterances})
        self.shortest = {
            item.id for item in sorted(utterances, key=lambda u: u.audio.path.stat().st_size)[:500]
        }
        for job in JOBS:
            own = speakers[job - 1 :: len(JOBS)]
            items = sorted((item for item in utterances if item.speaker in own), key=lambda item: item.id)
            texts = [(item.id, *(word_numbers.get(word, 1) for word in item.text.split())) for item in items]
            self.write(f"wav.{job}", [(item.id, item.audio.path.resolve()) for item in items])
            self.write(f"text.{job}", texts)
            self.write(f"short_text.{job}", [text for text in texts if text[0] in self.shortest])
            self.write(f"utt2spk.{job}", [(item.id, item.speaker) for item in items])
            self.write(
                f"spk2utt.{job}", [(name, *(u.id for u in items if u.speaker == name)) for name in own]
            )

    def _write_language(self, words, lexicon):
        """Kaldi's phone numbers are one above ours. Word 1 is the unknown word."""
        phones = PhoneSet(lexicon.phones)
        sets = [1 + (phones.base == base).nonzero()[0] for base in range(phones.base.max() + 1)]
        self.write("sets", sets)
        self.write("roots", [("shared", "split", *each) for each in sets])
        self.write("positions", [1 + (phones.position == position).nonzero()[0] for position in range(4)])
        self.write("topo", _topology(len(phones)))
        spellings = [(1, [2])] + [
            (number, [phone + 1 for phone in phones.of_word(entry.phones)])
            for number, word in enumerate(words, 2)
            for entry in lexicon.lookup(word)
        ]
        half, used = math.log(2), 3
        arcs = [(0, 1, 0, 0, half), (0, 2, 0, 0, half), (2, 1, 1, 0, 0)]
        for word, spelling in spellings:
            states, outputs = [1, *range(used, used + len(spelling) - 1)], [word] + [0] * len(spelling)
            arcs += [
                (a, b, p, w, 0) for (a, b), p, w in zip(pairwise(states), spelling, outputs, strict=False)
            ]
            arcs += [(states[-1], end, spelling[-1], outputs[len(spelling) - 1], half) for end in (1, 2)]
            used += len(spelling)
        self.write("L.txt", [*arcs, (1,)])
        self.run("fstcompile L.txt | fstarcsort --sort_type=olabel > L.fst")

    def features(self):
        self.run(
            "compute-mfcc-feats --use-energy=false scp:wav.JOB ark:- | "
            "copy-feats --compress=true ark:- ark,scp:mfcc.JOB,feats.JOB"
        )
        self.run("compute-cmvn-stats --spk2utt=ark:spk2utt.JOB scp:feats.JOB ark:cmvn.JOB")

    def monophones(self):
        for job in JOBS:
            rows = map(str.split, (self.folder / f"feats.{job}").read_text().splitlines())
            self.write(f"short.{job}", [row for row in rows if row[0] in self.shortest])
        sample = f"{SHORT.replace('JOB', '1')} subset-feats --n=10 ark:- ark:- |"
        self.run(f"gmm-init-mono --shared-phones=sets '--train-feats={sample}' topo 39 mdl tree")
        self.compile_graphs("short_text")
        self.run(f"align-equal-compiled ark:graphs.JOB '{SHORT}' ark:ali.JOB")
        for step in range(40):
            if step in MONOPHONE_REALIGNMENTS:
                self.align(SHORT, boost=1.25, beam=6 if step == 1 else 10)
            self.reestimate(SHORT, 127 + 873 * min(step, 30) // 30, least=10 if step else 3)
        self.compile_graphs("text")
        self.align(DELTAS, boost=1.25)

    def triphones(self):
        self.tied_stage(DELTAS, 2000, 10000, lambda: None, boost=1.25)
        self.align(DELTAS)

    def lda_mllt(self):
        self.run(f"{SPEECH_POSTERIORS} | acc-lda --rand-prune=4 mdl '{SPLICED}' ark,s,cs:- acc.JOB")
        self.run("est-lda --dim=40 lda acc.1 acc.2")
        self.tied_stage(PROJECTED, 2500, 15000, self.mllt)
        self.align(PROJECTED)

    def speaker_adaptive(self):
        self.fmllr(PROJECTED, "trans")
        self.tied_stage(ADAPTED, 2500, 15000, self.refine_fmllr)
        self.run(
            "ali-to-post ark:ali.JOB ark:- | "
            f"gmm-acc-stats-twofeats mdl '{ADAPTED}' '{PROJECTED}' ark,s,cs:- acc.JOB"
        )
        self.run("gmm-est --remove-low-count-gaussians=false mdl 'gmm-sum-accs - acc.1 acc.2 |' alimdl")

    def tied_stage(self, features, leaves, gaussians, update_transform, boost=1.0):
        self.run(f"acc-tree-stats --ci-phones={SILENCES} mdl '{features}' ark:ali.JOB acc.JOB")
        self.run("sum-tree-stats moments acc.1 acc.2 && cluster-phones moments sets questions")
        self.run("cat positions >> questions && compile-questions topo questions compiled")
        self.run(f"build-tree --max-leaves={leaves} --cluster-thresh=-1 moments roots compiled topo tree")
        self.run("mv mdl old && gmm-init-model tree moments topo mdl")
        self.run("convert-ali old mdl tree ark:ali.JOB ark:new.JOB && mv new.JOB ali.JOB")
        self.compile_graphs("text")
        for step in range(1, 35):
            if step % 10 == 0:
                self.align(features, boost)
            if step in TRANSFORM_PASSES:
                update_transform()
            self.reestimate(features, leaves + (gaussians - leaves) * min(step - 1, 25) // 25)

    def compile_graphs(self, text):
        self.run(f"compile-train-graphs tree mdl L.fst ark:{text}.JOB ark:graphs.JOB")

    def align(self, features, boost=1.0, beam=10):
        model = f"gmm-boost-silence --boost={boost} 1 mdl - |"
        self.run(
            f"{ALIGN} --beam={beam} --retry-beam={4 * beam} '{model}' ark:graphs.JOB '{features}' ark:ali.JOB"
        )

    def reestimate(self, features, gaussians, least=10):
        self.run(f"gmm-acc-stats-ali mdl '{features}' ark,s,cs:ali.JOB acc.JOB")
        options = f"--mix-up={gaussians} --power=0.25 --min-gaussian-occupancy={least}"
        self.run(f"gmm-est {options} mdl 'gmm-sum-accs - acc.1 acc.2 |' mdl")

    def mllt(self):
        self.run(f"{SPEECH_POSTERIORS} | gmm-acc-mllt --rand-prune=4 mdl '{PROJECTED}' ark:- acc.JOB")
        self.run(
            "est-mllt turn acc.1 acc.2 && gmm-transform-means turn mdl mdl && compose-transforms turn lda lda"
        )

    def fmllr(self, features, name):
        self.run(
            f"{SPEECH_POSTERIORS} | "
            f"gmm-est-fmllr --spk2utt=ark:spk2utt.JOB mdl '{features}' ark:- ark:{name}.JOB"
        )

    def refine_fmllr(self):
        self.fmllr(ADAPTED, "step")
        self.run(
            "compose-transforms --b-is-affine=true ark:step.JOB ark:trans.JOB ark:new.JOB && "
            "mv new.JOB trans.JOB"
        )

    def time_stages(self):
        """{stage: seconds}."""
        seconds = {}
        for stage in (self.features, self.monophones, self.triphones, self.lda_mllt, self.speaker_adaptive):
            start = time.perf_counter()
            stage()
            seconds[stage.__name__] = time.perf_counter() - start
        return seconds


def _topology(num_phones):
    """Three states for speech. Five for silence and noise, of which the middle three are fully connected."""
    speech = [[(state, 0.75), (state + 1, 0.25)] for state in range(3)]
    silence = [[(first + step, 0.25) for step in range(4)] for first in (0, 1, 1, 1)] + [
        [(4, 0.75), (5, 0.25)]
    ]
    yield ["<Topology>"]
    for phones, states in ((range(3, num_phones + 1), speech), ((1, 2), silence)):
        yield ["<TopologyEntry> <ForPhones>", *phones, "</ForPhones>"]
        for state, arcs in enumerate(states):
            yield [
                f"<State> {state} <PdfClass> {state}",
                *(f"<Transition> {a} {p}" for a, p in arcs),
                "</State>",
            ]
        yield [f"<State> {len(states)} </State> </TopologyEntry>"]
    yield ["</Topology>"]
