"""G2P, on a language with rules that are known."""

import itertools
import random
import re

import pytest
from tracing import traced_memory

import latticework as lw
from latticework.phones import graphones
from latticework.phones.english import english_lexicon
from latticework.phones.pronouncer import Pronouncer

SYLLABLES = [onset + vowel for onset in ("b", "c", "sh", "l", "x") for vowel in ("a", "e", "i", "oo")]
RULES = [("c(?=[ei])", "S"), ("c", "K"), ("sh", "Ʃ"), ("x", "KS"), ("oo", "U"), ("e$", "")]
WORDS = ["".join(parts) for parts in itertools.product(SYLLABLES, repeat=2)]
HELD_OUT = WORDS[3::7]


def by_rule(word):
    for letters, phones in RULES:
        word = re.sub(letters, phones, word)
    return tuple(word.upper())


LEXICON = lw.Lexicon({word: " ".join(by_rule(word)) for word in WORDS if word not in HELD_OUT})


def test_thousands_of_letters_take_little_memory():
    rng = random.Random(0)
    entries = [(chr(0x4E00 + at), (f"i{rng.randrange(300)}", f"f{rng.randrange(300)}")) for at in range(6000)]
    with traced_memory() as memory:
        names = graphones._graphones(entries)[0]
    assert memory.peak < 50 << 20
    assert {" ".join([letter, *phones[::-1]]) for letter, phones in entries} <= set(names)


def said(pronouncer, word):
    return [" ".join(pronouncer.phones.names[p] for p in each.phones) for each in pronouncer.pronounce(word)]


def test_it_learns_digraphs_silent_letters_and_context():
    g2p = lw.G2P.train(LEXICON)
    assert [g2p.pronounce(word) for word in HELD_OUT] == [*map(by_rule, HELD_OUT)]
    assert g2p.pronounce("Shoocíxa") == by_rule("shoocixa")
    assert g2p.pronounce("quiz") == g2p.pronounce("") == g2p.pronounce("ba" * 1000) == ()


def test_a_character_can_stand_for_a_whole_syllable():
    sounds = {"山": "sh a n", "水": "sh u i", "光": "g u a ng"}
    lexicon = {a + b: f"{sounds[a]} {sounds[b]}" for a, b in itertools.permutations(sounds, 2)}
    assert " ".join(lw.G2P.train(lw.Lexicon(lexicon)).pronounce("光山水")) == "g u a ng sh a n sh u i"


def test_listed_words_and_parts_come_before_guesses():
    added = lw.Lexicon({"L'": "L", "BABA": "B I B I", "'sh": "A Ʃ"})
    pronouncer = Pronouncer.of(LEXICON).with_lexicon(added)
    assert said(pronouncer, "baba") == ["B I B I"]
    assert said(pronouncer, "l’baba'sh,") == ["L B I B I A Ʃ"]
    assert said(pronouncer, "baba-cicoola") == ["B I B I S I K U L A"]
    assert said(pronouncer, "ba2") == said(pronouncer, "[laba]") == []


def test_a_lexicon_in_other_phones_is_refused_with_those():
    with pytest.raises(lw.LatticeworkError, match=r"not trained with: ŋ θ$"):
        Pronouncer.of(LEXICON).with_lexicon(lw.Lexicon({"thing": "θ I ŋ"}))


def test_english_has_all_of_a_words_pronunciations():
    assert said(Pronouncer.of(english_lexicon()), "“Read”") == ["R EH D", "R IY D"]


def test_a_clitic_whose_entry_is_a_letters_name_is_left_to_g2p():
    possessives = {f"{word}'sh": " ".join(by_rule(f"{word}sh")) for word in WORDS[:20]}
    lexicon = lw.Lexicon({**LEXICON, **possessives, "'sh": "E Ʃ"})
    assert said(Pronouncer.of(lexicon), "lala'sh") == ["L A L A Ʃ"]


def test_the_command_follows_its_lexicon(cli, tmp_path, monkeypatch):
    lexicon, words = tmp_path / "my.dict", tmp_path / "words.txt"
    LEXICON.save(lexicon)
    assert cli("g2p", "baba", "Cicoola", "--lexicon", lexicon).out == "baba\tB A B A\nCicoola\tS I K U L A\n"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "baba").mkdir()  # a folder is no list of words
    assert cli("g2p", "baba", "--lexicon", lexicon).out == "baba\tB A B A\n"
    lexicon.write_text(lexicon.read_text("utf-8").replace("K", "Q"), "utf-8")
    words.write_text("Baba, cicoola!\r\nquiz\r\n", "utf-8-sig")
    result = cli("g2p", words, "--lexicon", lexicon, "--missing", "-o", tmp_path / "new.dict")
    assert (result.status, result.err.split()[-1]) == (1, "quiz")
    assert lw.Lexicon.load(tmp_path / "new.dict") == lw.Lexicon({"cicoola": "S I Q U L A"})
    assert cli("g2p", words, "--lexicon", lexicon, "-o", lexicon, "--overwrite").status == 1
    assert "No such file" in cli("g2p", tmp_path / "absent.txt").err
