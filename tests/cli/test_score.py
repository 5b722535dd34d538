import json
import os
import random
import re
import shutil
import subprocess

import pytest


@pytest.fixture
def score(cli, tmp_path):
    def run(reference, hypothesis, *options):
        (tmp_path / "ref").write_text(reference, "utf-8")
        (tmp_path / "hyp").write_text(hypothesis, "utf-8")
        return cli("score", tmp_path / "ref", tmp_path / "hyp", *options)

    return run


@pytest.fixture
def totals(cli, tmp_path):
    """Write files, and score the first one's top folder or file against the last one's."""

    def run(files, *options):
        for age, (name, content) in enumerate(files.items()):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            os.utime(tmp_path / name, (1e9 + age, 1e9 + age))
        sides = [tmp_path / name.split("/")[0] for name in files]
        result = cli("score", sides[0], sides[-1], "--json", *options)
        if result.status:
            return result.err
        counts = json.loads(result.out)
        return counts["substitutions"] + counts["insertions"] + counts["deletions"], counts["words"]

    return run


def test_each_kind_of_error_is_counted_and_shown(score):
    texts = "u1 the cat sat on the mat\nu2 good day\n", "u2 good day sir\nu1 the bat sat on mat\n"
    totals = json.loads(score(*texts, "--json").out)
    assert [totals[key] for key in ("substitutions", "insertions", "deletions", "wer")] == [1, 1, 1, 3 / 8]
    assert score(*texts).out.splitlines()[:2] == [
        "u1: the [cat → bat] sat on [the → ∅] mat",
        "u2: good day [∅ → sir]",
    ]


def test_case_punctuation_and_curly_quotes_count_only_on_request(score):
    texts = "\ufeffu1 “It’s late,” she said.\r\n\r\n", "u1 IT'S LATE SHE said"
    assert json.loads(score(*texts, "--json").out)["wer"] == 0
    assert json.loads(score(*texts, "--json", "--exact").out)["wer"] == 1


def test_chinese_is_scored_by_character_however_it_is_spaced(score):
    totals = json.loads(score("u1 今天 天气 很好。", "u1 今天天汽很好", "--json").out)
    assert totals["cer"] == totals["wer"] == pytest.approx(1 / 6)


def test_a_first_word_is_not_taken_for_an_id(score):
    assert json.loads(score("the cat sat down", "the bat sat down", "--json").out)["wer"] == 1 / 4
    assert json.loads(score("a one\nb two", "b two\na won", "--json", "--ids").out)["wer"] == 1 / 2
    swapped = score("start the fan\nstop the fan\nwait", "stop the fan\nstart the fan\nwait", "--json")
    assert json.loads(swapped.out)["wer"] == 2 / 7 and "--ids" in swapped.err
    assert json.loads(score("a one\nb two", "a won\nb two", "--json", "--no-ids").out)["wer"] == 1 / 4


def test_a_missing_hypothesis_counts_as_deleted(score):
    result = score("u1 a b\nu2 c d e", "u1 a b\nu9 z", "--json")
    assert json.loads(result.out)["deletions"] == 3
    assert "u2" in result.err and "u9" in result.err


@pytest.mark.parametrize(
    ("reference", "hypothesis", "cause"),
    [("u1 a", "v1 a", "none of its ids"), ("u1 a\nu1 b", "u1 a", "line 2: the id u1"), ("", "a", "no words")],
)
def test_nothing_to_score(score, reference, hypothesis, cause):
    result = score(reference, hypothesis)
    assert result.status == 1
    assert cause in result.err


@pytest.mark.parametrize(
    "ids",
    [("ann/a", "ann/b"), ("a.wav", "b.wav"), ("1", "2"), ("007", "019"), ("x_a", "x_b"), ("a\t", "b\t")],
)
def test_what_looks_like_ids(totals, ids):
    one, two = (key if key.endswith("\t") else key + " " for key in ids)
    assert totals({"r": f"{one}red fox\n{two}blue jay", "h": f"{two}blue way\n{one}red fox"}) == (1, 4)


@pytest.mark.parametrize("first", ["1999", "3rd", "20-year-old", "e.g."])
def test_what_looks_like_a_word(totals, first):
    errors, words = totals({"r": f"{first} wine", "h": f"{first} whine"})
    assert errors == 1 and words >= 2


def test_ids_on_one_side_only_are_refused(totals):
    assert "--ids" in totals({"r": "u1 red fox\nu2 blue jay", "h": "red fox\nblue jay"})


@pytest.mark.parametrize("names", [("ann_a", "bo_a"), ("ann/a", "bo/a"), ("ann-a", "bo-a")])
def test_ids_with_folders_find_their_files(totals, names):
    files = {
        "r": "ann/a red fox\nbo/a blue jay",
        f"h/{names[0]}.txt": "red fox",
        f"h/{names[1]}.txt": "blue way",
    }
    assert totals(files) == (1, 4)


def test_of_an_nbest_list_the_first_line_counts(totals):
    references = {"r": "u1 the red fox ran\nu2 a blue jay sang\nu3 no"}
    lists = {
        "h/u1.txt": "the red fox ran\nthe red box ran\n",
        "h/u2.txt": "a blue way sang\na blue jay sang\n",
    }
    assert totals(references | lists | {"h/u3.txt": "no\nthough\n"}) == (1, 9)


def test_a_hypothesis_of_similar_lines_is_no_nbest_list(totals):
    assert totals({"r": "u1 row the boat stow the boat", "h/u1.txt": "row the boat\nstow the boat\n"}) == (
        0,
        6,
    )


def test_the_newest_result_is_read(totals):
    stale, fresh = {"h/u1.json": '{"id": "u1", "text": "bed box"}'}, {"h/u1.txt": "red fox"}
    assert totals({"r": "u1 red fox"} | stale | fresh) == (0, 2)
    assert totals({"r": "u1 red fox"} | fresh | stale) == (2, 2)


def test_the_encoding_is_the_references_alone(totals):
    big5 = "天氣很好".encode("big5")
    assert totals({"r": big5, "h": "天氣很好"}, "--encoding", "big5") == (0, 4)
    assert "must be UTF-8" in totals({"r": big5, "h": big5}, "--encoding", "big5")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", 'id,text\nu1,"Red, fox"\nu2,blue jay\n'),
        ("r.csv", "u1,red, fox\nu2,blue jay\n"),
        (
            "r.csv",
            'Our test\r\n\r\nSpeaker;Transcript;File name\r\nAnn;"red\r\nfox";u1.wav\r\n;;\r\n'
            "Bo;blue jay;u2.wav",
        ),
        ("r.csv", 'u1|"Red fox|"red fox\nu2|Blue jay"|blue jay"\n'),
        ("r.tsv", 'client_id\tpath\tsentence\tage\nx\tu1.mp3\t"Red fox\t30\ny\tu2.mp3\tblue jay"\t40\n'),
        ("r.txt", "id text\nu1 red fox\nu2 blue jay"),
        ("r.txt", "red fox (u1)\nblue jay (u2)\n"),
        ("r.trn", ";; a note\n{ bed / red } { @ / old } fox (U1)\n(uh) blue jay (U2)\n"),
    ],
)
def test_tables_and_trn(totals, name, content):
    assert totals({name: content, "h": "u2 blue way\nu1 red fox"}) == (1, 4)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        (" ".join(f"{{ @ / w{n} }}" for n in range(30)), " ".join(f"w{n}" for n in range(30)), (0, 30)),
        ("{ a / b c } { c / @ } { d / a } b", "b c a b", (0, 4)),
        ("(uh) red { box / fox } (um) ran", "so " * 40 + "uh red fox ran", (40, 4)),
        ("a " * 40 + "{ red / bed } { @ / old } fox", "bed old fox", (40, 43)),
    ],
    ids=["optional", "ambiguous", "insertions", "deletions"],
)
def test_choices_are_settled_for_the_fewest_errors(totals, reference, hypothesis, expected):
    assert totals({"r.trn": f"{reference} (u1)\n", "h.trn": f"{hypothesis} (u1)\n"}) == expected


def test_one_table_can_hold_both_sides(totals):
    assert totals({"t.csv": "id,reference,hypothesis\nu1,red fox,red box\n"}) == (1, 2)


def test_the_channels_of_a_call_are_scored_apart(totals):
    call = {"h.ctm": "c1 A 0 1 red\nc1 B 0.5 1 blue\nc1 A 1 1 fox\nc1 B 1.5 1 jay\n"}
    for name, content in [
        ("r.ctm", "c1 1 0.6 1 red\nc1 1 1.6 1 fox\nc1 2 0 1 blue\nc1 2 1 1 jay\n"),
        ("r.stm", "c1 A ann 0 2 <o,f0> red fox\nc1 B bo 0 3 blue jay\n"),
        ("r.txt", "c1-A red fox\nc1-B blue jay\n"),
        ("r.txt", "c1 red fox blue jay\n"),
    ]:
        assert totals({name: content} | call) == (0, 4)


def test_a_faulty_stm_line_is_named(totals):
    assert "line 2: an STM line" in totals({"r.stm": "c1 A ann 0 2 red\nc1 A 2 3 fox\n", "h": "red fox"})


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's sclite")
def test_stm_against_ctm_agrees_with_sclite(totals, tmp_path):
    rng, stm, ctm = random.Random(0), [], []
    for name, channel, start in ((n, c, 10 * s) for n in ("c1", "c2") for c in "AB" for s in range(12)):
        words = [f"w{rng.randrange(999)}" for _ in range(8)]
        text = "IGNORE_TIME_SEGMENT_IN_SCORING" if start == 30 else " ".join(words)
        stm.append(f"{name} {channel} {name}{channel} {start + 1} {start + 9} {text}\n")
        for step, word in enumerate(["so", *words, "well"]):
            if rng.random() < (0.9 if word in words else 0.2):
                ctm.append(
                    f"{name} {channel} {start + step + 0.1} 0.5 {word if rng.random() < 0.9 else 'x'}\n"
                )
    ours = totals({"r.stm": "".join(stm), "h.ctm": "".join(ctm)})
    command = ["sctk", "sclite", "-r", "r.stm", "stm", "-h", "h.ctm", "ctm", "-o", "rsum", "stdout"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    counts = re.findall(r"\d+", re.search(r"\| *Sum .*", report)[0])
    assert ours == (int(counts[6]), int(counts[1]))


def test_normalize(score):
    assert (
        json.loads(score("It's $25.", "it is twenty-five dollars", "--json", "--normalize").out)["wer"] == 0
    )
    assert score("a", "a", "--normalize", "--exact").status == 2


def test_control_characters_do_not_reach_the_terminal(score):
    assert not re.search("[\x1b\x07]", score("u\x1b1 a\x1b]0;b\x07 c", "u\x1b1 \x1bc c", "--exact").out)


def test_a_table_with_no_header_has_two_columns(totals):
    assert "header" in totals({"r.csv": "u1,Ann,red fox\nu2,Bo,blue jay", "h": "u1 red fox"})
    table = "sep=,\nA title\nu1,in 1999, 200 came\nu2,jay"
    assert totals({"r.csv": table, "h": "u1 in 1999 200 came\nu2 jay"}) == (0, 5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ref.txt", "u1|we left\nu2|at noon\nu3|by boat\n"),
        ("ref.txt", "u1,we left\nu2,at noon\nu3,by boat\n"),
        ("ref.txt", "u1\tann\twe left\nu2\tann\tat noon\nu3\tbo\tby boat\n"),
        ("ref.txt", "u1.WAV we left\nu2.WAV at noon\nu3.WAV by boat\n"),
        ("ref.csv", "Datei;Wortlaut\nu1;we left\nu2;at noon\nu3;by boat\n"),
        (
            "ref.json",
            json.dumps(
                [{"id": f"u{n}", "text": t} for n, t in enumerate(["we left", "at noon", "by boat"], 1)]
            ),
        ),
    ],
)
def test_other_lists_of_ids_and_texts(totals, name, content):
    assert totals({name: content, "hyp": "u3 by boat\nu2 at one\nu1 we left\n"}) == (1, 6)


def test_ids_and_sentences_in_other_scripts(totals):
    assert totals({"ref": "запись1 да\nзапись2 нет\n", "hyp": "запись2 нет\nзапись1 да\n"}) == (0, 2)
    assert totals({"ref": "买A4纸\n用B5本\n", "hyp": "用B5本\n买A4纸\n"}) == (6, 6)


def test_an_id_finds_its_file_as_macos_names_it(totals):
    assert totals({"r": "caf\xe9_1 red\nu2 jay", "h/cafe\u0301_1.txt": "red", "h/u2.txt": "jay"}) == (0, 2)


def test_an_id_that_stands_twice_in_json_is_refused(totals):
    twice = '{"id": "u1", "text": "red"}\n{"id": "u1", "text": "fox"}'
    assert "u1 stands twice" in totals({"r.jsonl": twice, "h": "u1 fox"})


def test_the_finals_of_a_stream_are_one_hypothesis(totals):
    lines = [(False, "bed"), (True, "red"), (True, "box")]
    stream = "\n".join(
        json.dumps({"final": final, "time": 1, "text": text, "words": [{"word": text}]})
        for final, text in lines
    )
    assert totals({"r": "red fox", "h.jsonl": stream}) == (1, 2)


def test_times_and_speakers_are_no_ids(totals):
    assert totals(
        {"ref": "we left at noon", "hyp.tsv": "start\tend\ttext\n0\t9\twe left\n9\t20\tat one\n"}
    ) == (1, 4)
    assert totals({"ref.csv": "speaker,text\nA,we\nB,left\nA,then\n", "hyp.json": '{"text": "we left"}'}) == (
        1,
        3,
    )
