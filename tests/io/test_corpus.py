import json

import pytest

import latticework as lw
from latticework._runtime.files import atomic_write, read_text
from latticework.io.corpus import read_corpus


def lay(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, "utf-8")
    return root


def test_a_tree_with_texts_beside_the_audio_and_in_lists(tmp_path):
    files = {
        "all/ann/1/a.WAV": "",
        "all/ann/1/a.txt": "one",
        "all/ann/2/b.v2.mp3": "",
        "all/ann/2/b.v2.lab": "two",
    }
    files |= {"all/bo/c.flac": "", "all/bo/x.trans.txt": "c\tthree four\n\n", "all/bo/._c.flac": ""}
    corpus = read_corpus(lay(tmp_path, files))
    assert [(item.id, item.speaker, item.read_text().strip()) for item in corpus] == [
        ("a", "ann", "one"),
        ("b.v2", "ann", "two"),
        ("c", "bo", "three four"),
    ]


def test_in_a_flat_folder_each_file_is_a_speaker(tmp_path):
    corpus = read_corpus(lay(tmp_path, {"a.wav": "", "b.wav": ""}))
    assert [item.speaker for item in corpus] == ["a", "b"]
    with pytest.raises(lw.FileError, match="no text"):
        corpus[0].read_text()


def test_files_with_one_stem_get_distinct_ids(tmp_path):
    names = ["p/x.wav", "p/y.mp3", "p/y.wav", "q/X.wav", "q/p-x.wav"]
    corpus = read_corpus(lay(tmp_path, dict.fromkeys(names, "")))
    assert [item.id for item in corpus] == ["p-x-2", "y-mp3", "y-wav", "q-X", "p-x"]


def test_a_kaldi_directory_with_segments_and_a_command(tmp_path):
    files = {
        "wav.scp": f"r1 my talk.wav\nr2 touch {tmp_path}/ran |\n",
        "segments": "../u1 r1 0.5 2\nu2 r1 2 -1\nu3 r2 0 1\nu4 r1 3 1\n",
        "text": "../u1 hello\nu2\n",
        "utt2spk": "../u1 ann\nu2 ann\n",
    }
    first, second, command, backwards = read_corpus(lay(tmp_path, files))
    assert (first.id, first.speaker, first.text) == (".._u1", "ann", "hello")
    assert (first.audio.path, first.audio.start, first.audio.end) == (tmp_path / "my talk.wav", 0.5, 2)
    assert (second.text, second.audio.end) == ("", None)
    assert "never run" in str(command.fault)
    assert "later end" in str(backwards.fault)
    assert not (tmp_path / "ran").exists()


def test_a_manifest(tmp_path):
    entries = [
        {"audio_filepath": "a.wav", "text": "one\u2028two", "duration": 1.2},
        {"audio_filepath": "b.wav", "offset": 0, "duration": 2},
        {"audio_filepath": "b.wav", "offset": 2, "duration": 2},
    ]
    lines = "\n\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
    corpus = read_corpus(lay(tmp_path, {"m.jsonl": lines}) / "m.jsonl")
    assert [(item.id, item.audio.end) for item in corpus] == [
        ("a", None),
        ("b-00000000", 2),
        ("b-00002000", 4),
    ]
    assert corpus[0].text == "one\u2028two"
    with pytest.raises(lw.FileError, match=r"line 6: .*audio_filepath"):
        read_corpus(lay(tmp_path, {"m.jsonl": lines + '\n{"audio": "c.wav"}'}) / "m.jsonl")


def test_text_as_windows_saves_it(tmp_path):
    (tmp_path / "a").write_bytes("\ufeffone\r\n中文\r\n".encode())
    assert read_text(tmp_path / "a") == "one\n中文\n"
    for encoding in ["gbk", "utf-16", "utf-16-le"]:
        (tmp_path / "a").write_bytes("one 中文\n".encode(encoding))
        assert read_text(tmp_path / "a", encoding) == "one 中文\n"
        with pytest.raises(lw.FileError, match=r"not UTF-8.*--encoding"):
            read_text(tmp_path / "a")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_files_of_one_name_in_two_places_are_two_speakers(tmp_path):
    manifest = '{"audio_filepath": "a/x.wav"}\n{"audio_filepath": "b/x.wav"}'
    lay(tmp_path, {"a/x.wav": "", "b/x.wav": "", "m.jsonl": manifest})
    for inputs in (["a/x.wav", "b/x.wav"], ["a", "b"], ["m.jsonl"]):
        assert len({item.speaker for item in read_corpus(*(tmp_path / name for name in inputs))}) == 2


def test_entries_with_a_null_speaker_do_not_share_one(tmp_path):
    lines = [f'{{"audio_filepath": "{name}.wav", "speaker": null}}\n' for name in "ab"]
    (tmp_path / "list.jsonl").write_text("".join(lines))
    assert len({item.speaker for item in read_corpus(tmp_path / "list.jsonl")}) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"audio_filepath": "a.wav",}', "this is not one .*column 2[78]"),
        ('[{"audio_filepath": "a.wav"}]', "with a path"),
        ('{"audio_filepath": "a\\u0000.wav"}', "with a path"),
        ('{"audio_filepath": "a.wav", "offset": "N/A"}', "not 'N/A'"),
        ('{"audio_filepath": "a.wav", "offset": 1, "duration": NaN}', "not 1 and nan"),
    ],
)
def test_a_manifests_fault_is_named(tmp_path, line, cause):
    (tmp_path / "list.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(lw.FileError, match=f"line 2: .*{cause}"):
        read_corpus(tmp_path / "list.jsonl")


def test_an_empty_list_of_segments_is_not_taken_for_none(tmp_path):
    (tmp_path / "wav.scp").write_text("talk talk.wav\n")
    (tmp_path / "segments").touch()
    with pytest.raises(lw.FileError, match="segments: it is empty"):
        read_corpus(tmp_path)


def test_a_fifth_field_of_segments_is_the_channel(tmp_path):
    (tmp_path / "wav.scp").write_text("call call.wav\n")
    ends = ["", "0", "1", "-1", "B", "0 1"]
    (tmp_path / "segments").write_text("".join(f"u{i} call 1 2 {end}\n" for i, end in enumerate(ends)))
    corpus = read_corpus(tmp_path)
    assert [(item.audio.channel, item.fault) for item in corpus[:3]] == [(None, None), (0, None), (1, None)]
    assert all("a channel, from 0" in item.fault.cause for item in corpus[3:])


SENTENCES = ['"Hello," she said.', '"An open quote', '"All of it."', 'The 12" record']


def test_common_voice_by_its_folder_and_by_a_split(tmp_path, caplog):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\n"
    rows = [f"c{at % 2}\t{at}.mp3\tx\t{text}\t2\n" for at, text in enumerate(SENTENCES)]
    files = {f"en/clips/{at}.mp3": "" for at in range(5)}
    quoted = 'c9\t4.mp3\tx\t"Say ""no"""\t0\n'
    lay(tmp_path, files | {"en/validated.tsv": header + "".join(rows), "en/other.tsv": header + quoted})
    for corpus in (tmp_path, tmp_path / "en", tmp_path / "en/validated.tsv"):
        found = [(item.id, item.text, item.speaker, item.audio.path) for item in read_corpus(corpus)]
        assert found == [
            (str(at), text, f"c{at % 2}", tmp_path / f"en/clips/{at}.mp3")
            for at, text in enumerate(SENTENCES)
        ]
    assert "1 audio files are in no list" in caplog.text
    assert [item.text for item in read_corpus(tmp_path / "en/other.tsv")] == ['Say "no"']


def test_lj_speech_gives_its_normalised_text(tmp_path):
    lines = 'a|"In 1455|"In fourteen fifty-five\nb|Plain, "so".|\nc|Two cells\n'
    lay(tmp_path, {"metadata.csv": lines} | {f"wavs/{name}.wav": "" for name in "abc"})
    assert [item.text for item in read_corpus(tmp_path)] == [
        '"In fourteen fifty-five',
        'Plain, "so".',
        "Two cells",
    ]


def test_hugging_faces_folders_with_a_list_for_each_split(tmp_path):
    table = 'Clips\nspeaker_id,file_name,transcript\n7,data/a.wav,"""Hi,"" he\nsaid"\n,,\n7,b.wav,one, two\n'
    lines = json.dumps({"file_name": "c.wav", "sentence": SENTENCES[0]})
    audio = dict.fromkeys(["train/data/a.wav", "train/b.wav", "test/c.wav"], "")
    lay(tmp_path, audio | {"train/metadata.csv": table, "test/metadata.jsonl": lines})
    found = [(item.id, item.text, item.speaker) for item in read_corpus(tmp_path)]
    assert found == [("a", '"Hi," he\nsaid', "7"), ("b", "one, two", "7"), ("c", SENTENCES[0], "test")]


@pytest.mark.parametrize(
    "table", ["title,year\nOne,1999\n", "file_name,year\ncover.jpg,1999\n", "file_name\na.wav\n"]
)
def test_other_metadata_leaves_a_tree_its_texts(tmp_path, table):
    [found] = read_corpus(lay(tmp_path, {"metadata.csv": table, "a.wav": "", "a.txt": "one"}))
    assert found.read_text() == "one\n"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('file_name,text\na.wav,fine\nb.wav,"open\nc.wav,lost\n', "line 3: a cell's quotation marks"),
        ("file_name,text,speaker\na.wav,one, two,ann\n", "line 2: it has 4 cells"),
        ("title,year\nOne,1999\n", 'a header with "file_name"'),
        ("a|b|c|d\n", "line 1: each line must be id"),
    ],
)
def test_faulty_tables(tmp_path, table, cause):
    with pytest.raises(lw.FileError, match=cause):
        read_corpus(lay(tmp_path, {"metadata.csv": table}) / "metadata.csv")


@pytest.mark.parametrize(
    "table",
    [
        'File name;offset;duration;text\nday\\a.wav;0,5;1,25;"one\ntwo"\n',
        'file_name\toffset\tduration\ttext\nday/a.wav\t0.5\t1.25\t"one\ntwo"\n',
    ],
)
def test_a_table_from_a_spreadsheet_on_windows(tmp_path, table):
    [item] = read_corpus(lay(tmp_path, {"list.csv": table, "day/a.wav": ""}) / "list.csv")
    assert (item.id, item.text, item.audio.start, item.audio.end) == ("a", "one\ntwo", 0.5, 1.75)
    assert item.audio.path == tmp_path / "day/a.wav"


def test_a_data_sets_list_is_a_reference(tmp_path, cli):
    lists = {
        "cv/test.tsv": "client_id\tpath\tsentence\nc\ta.mp3\tone two\n",
        "hf/metadata.csv": "file_name,text\ndata/a.wav,one two\n",
        "hf/metadata.jsonl": '{"file_name": "data/a.wav", "text": "one two"}',
        "lj/metadata.csv": "a|1 2|one two\n",
    }
    lay(tmp_path, lists | {"out/a.txt": "one too", "lj/wavs/a.wav": ""})
    for name in lists:
        assert "50.0" in cli("score", tmp_path / name, tmp_path / "out").out, name
