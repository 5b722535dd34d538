"""Acoustic models: audio in, emissions out."""

from typing import Literal, NamedTuple

Precision = Literal["auto", "float32"]

SAFETENSORS = "model.safetensors"


class Published(NamedTuple):
    """A network that we run ourselves: its Hugging Face id and commit, and its weights' digest and bytes.

    `languages` are those that it knows, unless its own files say.
    """

    name: str
    revision: str
    sha256: str
    size: int
    languages: tuple[str, ...] | None = None


GRANITE = Published(
    "ibm-granite/granite-speech-5.0-470m-turboctc",
    "b8e0718e5b6d70b2e079add8a07c7689c95b89f1",
    "5b569c3744c42a9172ac976881539926b66176d03fbaaa3c51b5d2960067f6fc",
    946_311_576,
    ("en", "de", "es", "fr", "it", "ja", "pt"),
)
PARAKEET = Published(
    "nvidia/parakeet-ctc-0.6b",
    "ad09ba1cc62743fbc9814de5d2016fca9096485a",
    "a1f5b1d2bc66d4a812a1c8ea48a9aa8678f863e1bd3ecbec3c75abd720897fda",
    2_435_506_188,
    ("en",),
)
WAV2VEC2 = Published(
    "facebook/wav2vec2-base-960h",
    "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "8aa76ab2243c81747a1f832954586bc566090c83a0ac167df6f31f0fa917d74a",
    377_607_901,
    ("en",),
)
WHISPER = Published(
    "openai/whisper-small",
    "973afd24965f72e36ca33b3055d56a652f456b4d",
    "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
    966_995_080,
)
WHISPER_TINY = Published(
    "openai/whisper-tiny",
    "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
    151_061_672,
)
