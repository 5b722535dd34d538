import wave

import numpy as np

import latticework as lw
from latticework.train.ctc.corpus import read_examples
from latticework.train.data import Report, read_clips


def test_each_side_of_a_call_is_read_from_its_own_channel(tmp_path):
    sides = np.random.default_rng(0).integers(-9000, 9000, (8000, 2), "<i2") // np.int16([1, 30])
    with wave.open(str(tmp_path / "call.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(sides.tobytes())
    (tmp_path / "wav.scp").write_text(f"call {tmp_path / 'call.wav'}\n")
    (tmp_path / "segments").write_text("a call 0 1 0\nb call 0 1 1\n")
    (tmp_path / "text").write_text("a Irmak\nb ırmak İzmir\n", "utf-8")

    clips, _ = read_clips(tmp_path, "utf-8", Report())
    examples, _ = read_examples(tmp_path, "utf-8", Report(), None)
    for clip, example, side in zip(clips, examples, sides.T / np.float32(32768), strict=True):
        np.testing.assert_allclose(clip.cepstra, lw.mfcc(side, 8000), atol=1e-3)
        np.testing.assert_allclose(example.samples(8000), side, atol=1e-6)
    assert [example.words for example in examples] == [["ırmak"], ["ırmak", "izmir"]]
