"""The copy of a Hugging Face model that is on this machine already."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

# A load fetches the tokenizer last. Without these, transformers would quietly make an empty one.
_TOKEN_LISTS = ("tokenizer.json", "vocab.json")


def cached_folder(name: str) -> Path | None:
    """The downloaded files of the model with this id, if there are any. The folder's name is the commit."""
    try:
        found = [try_to_load_from_cache(name, file) for file in _TOKEN_LISTS]
    except HFValidationError:  # it is a path
        return None
    return next((Path(file).parent for file in found if isinstance(file, str)), None)


def commit(name: str) -> str:
    """The version of the model that a load will get. Empty if there is none, which the load then reports."""
    if folder := cached_folder(name):
        return folder.name
    with suppress(Exception):  # the hub's errors and those of its HTTP library share no narrower class
        return Path(hf_hub_download(name, "config.json")).parent.name
    return ""
