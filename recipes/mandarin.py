"""Make the packaged Mandarin aligner. It needs the extra `zh`.

    python recipes/mandarin.py CORPUS src/latticework/models/packaged/mandarin

The packaged one is from 3.4 hours of Common Voice's zh-CN (Mozilla and its contributors, CC0), with a folder
for each of 251 speakers. Training ends with the stage `lda`, since speaker adaptation would double the size.
The lexicon is made from pypinyin's readings (MIT) and OpenCC's tables (Apache-2.0); aligning needs neither.
"""

import argparse
import logging
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from pypinyin.constants import PHRASES_DICT, PINYIN_DICT

import latticework as lw
from latticework.io.lexicon import Lexicon, Pronunciation
from latticework.models.gmm_hmm.folder import save_hmm
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.model import HmmModel
from latticework.phones.g2p import syllable
from latticework.phones.phone_set import FIRST_SPEECH_PDF, STATES
from latticework.phones.pronouncer import IN_PHRASE, Pronouncer
from latticework.text import is_han
from latticework.text.chinese import converter

GARBAGE = 400  # Gaussians
RARE = 0.01  # the probability of a reading that is not a character's usual one
USUAL = {"长": "cháng", "得": "de", "谁": "shéi"}  # outside the listed phrases
# Readings of everyday speech, and of Taiwan, that no listed phrase has.
OTHERS = "得děi 地de 谁shuí 这zhèi 那nèi 哪něi 一yāo 和hàn 垃lè 圾sè 括guā 暂zhàn 液yì 熟shóu 血xiě 崖yái"


def lexicon_for(model: HmmModel) -> Lexicon:
    """Every character, and the phrases in which one is not read in its usual way."""
    phrases = {phrase: [ways[0] for ways in readings] for phrase, readings in PHRASES_DICT.items()}
    phrases |= {converter()(phrase): readings for phrase, readings in phrases.items()}
    attested = defaultdict(list)
    for phrase, readings in [*phrases.items(), *((each[0], [each[1:]]) for each in OTHERS.split())]:
        for character, reading in zip(phrase, readings, strict=True):
            attested[character].append(reading)

    entries, usual = {}, {}
    for character in filter(is_han, map(chr, PINYIN_DICT)):
        simple, listed = converter("tw2s")(character), PINYIN_DICT[ord(character)].split(",")
        first = USUAL.get(simple) or PINYIN_DICT.get(ord(simple), "").split(",")[0]
        usual[character] = first if first in listed or simple in USUAL else listed[0]
        # The features have no pitch, so the sound is asked to choose only among readings that differ in more.
        distinct: dict[str, tuple[str, ...]] = {}
        for phones in map(syllable, [usual[character], listed[0], *attested[character], *attested[simple]]):
            distinct.setdefault("".join(phones).rstrip("12345"), phones)
        entries[character] = [
            Pronunciation(way, RARE if rank else 1) for rank, way in enumerate(distinct.values())
        ]
    for phrase, readings in phrases.items():
        if readings != [usual.get(character) for character in phrase]:
            syllables = [*map(syllable, readings)]
            entries[IN_PHRASE + phrase] = [Pronunciation(sum(syllables, ()))]
            entries |= {IN_PHRASE + "".join(phones): [Pronunciation(phones)] for phones in syllables}
    known = {
        word: [way for way in ways if way.phones and all(phone in model.phones for phone in way.phones)]
        for word, ways in entries.items()
    }
    return Lexicon({word: ways for word, ways in known.items() if ways})


def with_garbage(gmm: Gmm) -> Gmm:
    """The corpus has next to no unknown words to teach `spn`. A sample of all speech stands in for them."""
    speech = np.flatnonzero(gmm.pdfs >= FIRST_SPEECH_PDF)
    sample = np.random.default_rng(0).choice(speech, GARBAGE, replace=False)
    silence = np.flatnonzero(gmm.pdfs < STATES)
    rows = np.concatenate([silence, np.tile(sample, STATES), speech])
    weights = np.concatenate(
        [gmm.weights[silence], np.full(STATES * GARBAGE, 1 / GARBAGE), gmm.weights[speech]]
    )
    sizes = np.diff(gmm.first)
    sizes[STATES:FIRST_SPEECH_PDF] = GARBAGE
    first = np.append(0, sizes.cumsum()).astype(gmm.first.dtype)
    return Gmm(first, weights.astype(gmm.weights.dtype), gmm.means[rows], gmm.variances[rows])


def package(model: HmmModel, output: Path) -> None:
    pronouncer = Pronouncer(lexicon_for(model), model.phones, spells=False)
    output.mkdir(parents=True, exist_ok=True)
    gmm = with_garbage(model.gmm)
    save_hmm(
        replace(model, gmm=gmm, unadapted=gmm, make_pronouncer=lambda: pronouncer, is_levelled=True),
        None,
        output,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(level="INFO", format="%(message)s")
    with tempfile.TemporaryDirectory() as folder:
        package(lw.train_hmm(arguments.corpus, folder, stage="lda").model, arguments.output)
