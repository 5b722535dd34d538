import pytest

import latticework as lw
from latticework.train.data import corpus_files, job_digest
from latticework.train.output import Output


def write_model(output):
    names = "hmm.bin", "lexicon.txt", "extra.json"
    output.write_model(lambda folder: [(folder / name).write_text("new") for name in names])


def contents(folder):
    return {path.name: path.read_bytes()[:4] for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["lexicon.txt", "network.bin", "extra.json"])
def test_a_file_that_appears_during_training_is_kept_and_so_is_the_checkpoint(tmp_path, name):
    output = Output(tmp_path, overwrite=False)
    output.save("job", {}, {"done": 3})
    (tmp_path / name).write_text("mine")
    with pytest.raises(lw.FileError, match=f"{name}.*--overwrite"):
        write_model(output)
    assert contents(tmp_path) == {name: b"mine", "checkpoint.bin": b"LATT"}

    resumed = Output(tmp_path, overwrite=True)
    assert resumed.resume("job")[1]["done"] == 3
    write_model(resumed)
    assert contents(tmp_path) == dict.fromkeys(["hmm.bin", "lexicon.txt", "extra.json"], b"new")


def test_a_checkpoint_is_no_licence_to_replace_an_edited_file(tmp_path):
    Output(tmp_path, overwrite=False).save("job", {}, {})
    (tmp_path / "lexicon.txt").touch()
    Output(tmp_path, overwrite=False)
    (tmp_path / "lexicon.txt").write_text("mine")
    with pytest.raises(lw.FileError, match=r"lexicon\.txt"):
        Output(tmp_path, overwrite=False)


def test_the_old_model_outlasts_a_new_one_that_cannot_be_written(tmp_path):
    def fill_the_disk(folder):
        (folder / "hmm.bin").write_text("n")
        raise OSError(28, "No space left on device")

    (tmp_path / "hmm.bin").write_text("old")
    with pytest.raises(lw.FileError, match="No space"):
        Output(tmp_path, overwrite=True).write_model(fill_the_disk)
    assert contents(tmp_path) == {"hmm.bin": b"old"}


def test_a_transcript_is_never_overwritten(tmp_path):
    (tmp_path / "lexicon.wav").touch()
    (tmp_path / "lexicon.txt").write_text("a talk on lexicons")
    with pytest.raises(lw.FileError, match="is an input"):
        Output(tmp_path, True, corpus_files(tmp_path, "utf-8"))


def test_a_job_has_the_digest_that_the_first_release_stored():
    expected = "1dd03f1ba0249d6c85775e15546b3256d916cd80679c4762fcb8bc2e30be7af1"
    assert job_digest([("s", "ab 你", 7)], "sat", False, ("a", "b")) == expected
