"""Building H∘C∘L∘G and decoding with it, beside Kaldi's binaries on the very same model, lexicon and grammar.

    python benchmarks/hmm_decoding.py MODEL errors
    python benchmarks/hmm_decoding.py MODEL build|decode --kaldi BIN --folder DIR [--every N]

MODEL is a folder from `latticework train hmm librispeech/train --lexicon cmudict/cmudict.dict`; for `decode`,
one with `--stage tri`. `build` leaves both graphs in DIR, and `decode` reads them there.
"""

import argparse
import os
import resource
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, NOVELS_ARPA, report

import latticework as lw
from latticework import fst
from latticework.graph.grammar import ngram_grammar
from latticework.graph.hmm import phone_lexicon
from latticework.io.corpus import read_corpus
from latticework.pipeline.batch.jobs import TranscriptionJob
from latticework.pipeline.batch.runner import run_corpus
from latticework.pipeline.transcription.options import TranscriptionOptions

CLEAN = DATA / "librispeech" / "clean"
# The steps of Kaldi's utils/mkgraph.sh.
MAKE_GRAPH = """
fsttablecompose L.fst G.fst | fstdeterminizestar --use-log=true | fstminimizeencoded | fstpushspecial > LG.fst
fstcomposecontext --context-size=3 --central-position=1 --read-disambig-syms=marks ilabels LG.fst \
  | fstarcsort --sort_type=ilabel > CLG.fst
make-h-transducer --disambig-syms-out=h_marks --transition-scale=1 ilabels tree mdl > H.fst
fsttablecompose H.fst CLG.fst | fstdeterminizestar --use-log=true | fstrmsymbols h_marks | fstrmepslocal \
  | fstminimizeencoded > bare.fst
add-self-loops --self-loop-scale=0.1 --reorder=true mdl bare.fst | fstconvert --fst_type=const > HCLG.fst
"""


def kaldi(script, options):
    """Run it, and return the seconds that passed and the CPU's seconds."""
    environment = os.environ | {"PATH": f"{options.kaldi}:{os.environ['PATH']}", "OPENBLAS_NUM_THREADS": "1"}
    start, before = time.perf_counter(), sum(os.times()[2:4])
    with (options.folder / "log").open("w") as log:
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        subprocess.run(command, cwd=options.folder, env=environment, stderr=log, check=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - before


def numbers(array):
    """A vector or a matrix in Kaldi's text form."""
    return (
        "[ " + "\n".join(" ".join(f"{x:.7g}" for x in row) for row in np.atleast_2d(array).tolist()) + " ]\n"
    )


def export_model(model, options):
    """Kaldi's phones are ours plus 1. Its phone 0 is the end of an utterance, which we take as silence."""
    tree, gmm, phones = model.tree, model.gmm, range(1, len(model.phones) + 1)

    def subtree(link):
        if link < 0:
            return f"CE {~link}"
        place, question, yes, no = tree.nodes[link]
        members = np.flatnonzero(np.append(tree.questions[question, 0], tree.questions[question]))
        return f"SE {place} {numbers(members)} {{ {subtree(yes)} {subtree(no)} }}"

    roots = " ".join(f"TE -1 3 ( {' '.join(map(subtree, links))} )" for links in tree.roots)
    (options.folder / "tree").write_text(
        f"ContextDependency 3 1 ToPdf TE 1 {len(phones) + 1} ( NULL {roots} ) EndContextDependency "
    )
    stay = np.exp(model.transitions.stay).mean()
    states = " ".join(
        f"<State> {i} <PdfClass> {i} <Transition> {i} {stay} <Transition> {i + 1} {1 - stay} </State>"
        for i in range(3)
    )
    (options.folder / "topo").write_text(
        f"<Topology> <TopologyEntry> <ForPhones> {' '.join(map(str, phones))} </ForPhones> {states} "
        "<State> 3 </State> </TopologyEntry> </Topology> "
    )
    with (options.folder / "gmms").open("w") as file:
        file.write(f"<DIMENSION> {gmm.means.shape[1]} <NUMPDFS> {gmm.num_pdfs} ")
        for own in map(slice, gmm.first[:-1], gmm.first[1:]):
            weights, means, precisions = gmm.weights[own], gmm.means[own], 1 / gmm.variances[own]
            file.write(
                f"<DiagGMM> <WEIGHTS> {numbers(weights)} <MEANS_INVVARS> {numbers(means * precisions)}"
            )
            file.write(f"<INV_VARS> {numbers(precisions)} </DiagGMM> ")
    kaldi(
        "gmm-init-model-flat tree topo flat\n"
        "copy-transition-model --binary=false flat - | cat - gmms | gmm-copy - mdl",
        options,
    )


def build(model, options):
    lm = lw.NGramLM.load(NOVELS_ARPA)
    lw.compile_graph(model, model.default_lm)  # loads the kernels
    model, start = replace(model), time.perf_counter()  # the copy has to read its lexicon again
    graph = lw.compile_graph(model, lm)
    graph.save(options.folder / "ours.graph")
    ours, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"     ours: {graph}, {peak:.0f} MB at the peak", flush=True)

    grammar = ngram_grammar(lm)
    words = [word for word in lm.words if not word.startswith("<")]
    lexicon = phone_lexicon(
        model, grammar.input_symbols, {word: model.pronouncer.pronounce(word) for word in words}
    )
    marks = range(len(model.phones) + 1, len(lexicon.input_symbols))
    (options.folder / "marks").write_text("".join(f"{mark}\n" for mark in marks))
    for name, each in ("L", fst.sort_arcs(lexicon, "output")), ("G", grammar):
        replace(each, input_symbols=None, output_symbols=None).save(options.folder / f"{name}.fst")
    export_model(model, options)
    peer, _ = kaldi(MAKE_GRAPH, options)
    print(f"     Kaldi's, with self-loops: {fst.Fst.load(options.folder / 'HCLG.fst')}")
    report("building", f"{ours:.1f} s, Kaldi {peer:.1f} s, {peer / ours:.1f}x", "4x", peer >= 4 * ours)


def decode(model, options):
    """From features to words. Kaldi has its recipe's beams, and its time for loading is taken off."""
    corpus, graph = read_corpus(CLEAN), lw.DecodingGraph.load(options.folder / "ours.graph")
    cepstra = {item.id: model.cepstra(item.audio) for item in corpus}
    items = corpus[:: options.every]
    voices = [
        model.speaker([cepstra[each.id] for each in corpus if each.speaker == item.speaker]) for item in items
    ]
    voiced = [(cepstra[item.id], voice) for item, voice in zip(items, voices, strict=True)]
    features = (
        f"{item.id} {numbers(model.features(*each))}" for item, each in zip(items, voiced, strict=True)
    )
    (options.folder / "features.txt").write_text("".join(features))
    kaldi("copy-feats ark,t:features.txt ark:features && : > nothing", options)
    print(f"     {len(items)} utterances, {sum(len(each[0]) for each in voiced) / 100:.0f} s")

    def wer(texts):
        return 100 * lw.count_errors([item.text for item in items], texts).wer

    settings = f"--acoustic-scale={model.acoustic_scale} --beam=13 --max-active=7000 --allow-partial=true"
    for what, lattice_beam, command in (
        ("best path", 0, f"gmm-decode-faster {settings} mdl HCLG.fst ark:INPUT ark,t:words"),
        (
            "lattices",
            6,
            f"gmm-latgen-faster {settings} --lattice-beam=6 mdl HCLG.fst ark:INPUT ark:lattices ark,t:words",
        ),
    ):
        loading = kaldi(command.replace("INPUT", "nothing") + " || :", options)[1]
        peer = kaldi(command.replace("INPUT", "features"), options)[1] - loading
        lines = (options.folder / "words").read_text().splitlines()
        theirs = [" ".join(graph.words[int(label)] for label in line.split()[1:]) for line in lines]
        for whose, widths in ("Kaldi's", {"beam": 13, "max_active": 7000}), ("our", {}):
            decoder = lw.GraphDecoder(graph, lattice_beam=lattice_beam, **widths)
            decoder.decode(model.scores(*voiced[0]))
            start = time.process_time()
            texts = [decoder.decode(model.scores(*each)).text for each in voiced]
            ours = time.process_time() - start
            figure = f"{ours:.1f} CPU-s at WER {wer(texts):.2f}, Kaldi {peer:.1f} at {wer(theirs):.2f}"
            is_met = peer >= 3 * ours and wer(texts) <= wer(theirs) + 0.2
            report(f"{what}, {whose} beam", f"{figure}, {peer / ours:.1f}x", "3x at the same WER", is_met)


def errors(model, _):
    """All of `clean` as the command runs it, with every default. Building the graph is not timed."""
    target = 14.0 if hasattr(model, "network") else 21.0 if model.is_adapted else 27.0
    job, corpus = (
        TranscriptionJob(TranscriptionOptions(model=model, lm=NOVELS_ARPA), "txt"),
        read_corpus(CLEAN),
    )
    job.load()
    start, cpu = time.perf_counter(), time.process_time()
    results = {outcome.id: outcome.content.decode() for outcome in run_corpus(job, corpus)}
    wer = 100 * lw.count_errors([item.text for item in corpus], [results[item.id] for item in corpus]).wer
    figure = f"{wer:.2f}, in {time.perf_counter() - start:.1f} s and {time.process_time() - cpu:.1f} CPU-s"
    report("WER", figure, target, wer <= target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("part", choices=["errors", "build", "decode"])
    parser.add_argument("--kaldi", help="the folder of Kaldi's binaries")
    parser.add_argument("--folder", type=Path, help="for the graphs")
    parser.add_argument("--every", type=int, default=1, help="decode only every Nth utterance")
    arguments = parser.parse_args()
    globals()[arguments.part](lw.load_model(arguments.model), arguments)
