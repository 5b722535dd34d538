"""Audio files for tests."""

from fractions import Fraction

import av
import numpy as np


def write_audio(
    path, samples, rate=16000, *, codec="pcm_s16le", to_rate=None, layout="mono", video=False, delay=0.0
):
    """Encode mono float samples. `delay` starts the sound that many seconds after the picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        # The default AAC coder of the FFmpeg in PyAV 19.1 never returns from some pure tones.
        # The MP3 coder in PyAV 19.2 fails to flush at its default of 128 kbit/s.
        options = {"aac": {"aac_coder": "fast"}, "mp3": {"b": "64000"}}.get(codec, {})
        stream = container.add_stream(codec, rate=to_rate or rate, options=options, layout=layout)
        if video:
            picture = container.add_stream("mpeg4", rate=1, width=32, height=32)
            still = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            container.mux(picture.encode(still) + picture.encode(None))
        frame = av.AudioFrame.from_ndarray(np.asarray(samples, np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(delay * rate)
        container.mux(stream.encode(frame) + stream.encode(None))
    return path
