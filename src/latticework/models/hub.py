"""Models on Hugging Face: local copies, and downloads. Nothing else leaves the machine."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

import filelock
import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import build_hf_headers
from rich.console import Console
from rich.progress import Progress

from latticework._runtime.children import meanwhile, python_command
from latticework._runtime.digests import digest_file
from latticework._runtime.environment import Shared, variables
from latticework._runtime.files import blame
from latticework._runtime.threads import core_count
from latticework.errors import LatticeworkError
from latticework.models import SAFETENSORS, Published

# A load fetches the tokenizer last. Without these, transformers would quietly make an empty one.
_TOKEN_LISTS = ("tokenizer.json", "vocab.json")
_PARTIAL_CONTENT, _RANGE_NOT_SATISFIABLE = 206, 416
_MOST_COMPILERS = 4  # each takes about 300 MB
_FOR_EVER = 2_000_000  # seconds. A longer timeout, which people set to mean none, overflows `poll`

_privacy = Shared()


def privately() -> AbstractContextManager[None]:
    """Otherwise the hub's client reports on this machine, and transformers has .bin weights converted."""
    return _privacy.using(
        lambda: patch.object(constants, "HF_HUB_DISABLE_TELEMETRY", True),
        lambda: patch.object(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, _FOR_EVER)),
        lambda: variables(DISABLE_SAFETENSORS_CONVERSION="1", HF_HUB_DISABLE_TELEMETRY="1"),
    )


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Around another library's loader of the model with this id or folder."""
    try:
        with privately():
            yield
    except (LatticeworkError, MemoryError):
        raise
    except Exception as error:  # those of the hub, of HTTP and of five file formats share no narrower class
        hint = "" if Path(name).is_dir() else "there is no such folder, and as a Hugging Face id "
        raise LatticeworkError(f"{name}: {hint}it does not load: {_first_line(error)}") from error


def cached_folder(name: str) -> Path | None:
    """The downloaded files of the model with this id, if there are any. The folder's name is the commit."""
    try:
        found = [hub.try_to_load_from_cache(name, file) for file in _TOKEN_LISTS]
    except HFValidationError:  # it is a path
        return None
    return next((Path(file).parent for file in found if isinstance(file, str)), None)


def commit(name: str) -> str:
    """The version of the model that a load will get. Empty if there is none, which the load then reports."""
    if folder := cached_folder(name):
        return folder.name
    with suppress(LatticeworkError), loading(name):
        return Path(hub.hf_hub_download(name, "config.json")).parent.name
    return ""


def download(model: Published, files: Sequence[str]) -> Path:
    """The folder with these files in Hugging Face's own cache, where other programs find them too.

    The hub's client throws away a download that fails. These are large, so ours goes on where it stopped.
    """
    folder = Path(
        constants.HF_HUB_CACHE, f"models--{model.name.replace('/', '--')}", "snapshots", model.revision
    )
    for path in (folder / file for file in files):
        if not path.exists():
            with blame(folder):
                folder.mkdir(parents=True, exist_ok=True)
                with filelock.FileLock(folder.parents[1] / "download.lock"):
                    if not path.exists():
                        _fetch(model, path)
    return folder


def snapshot(name: str, files: Sequence[str], optional: Sequence[str]) -> Path:
    """`download` for a model that we do not pin. Once it is here, the hub is not asked again."""
    if (folder := cached_folder(name)) and all((folder / file).exists() for file in files):
        return folder
    with loading(name):
        folder = Path(hub.snapshot_download(name, allow_patterns=[*files, *optional]))
    if missing := [file for file in files if not (folder / file).exists()]:
        raise LatticeworkError(f"{name}: it has no {missing[0]}; transformers' save_pretrained writes one")
    return folder


def progress_bar() -> Progress:
    """On standard error, if that is a terminal."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _fetch(model: Published, path: Path) -> None:
    partial, is_weights = path.parents[2] / f"{model.revision}-{path.name}.partial", path.name == SAFETENSORS
    if is_weights:
        logging.getLogger("latticework").warning("Downloading %s, %.0f MB.", model.name, model.size / 1e6)
    else:
        partial.unlink(missing_ok=True)
    try:
        url = hub.hf_hub_url(model.name, path.name, revision=model.revision)
        with _compiling() if is_weights else nullcontext():
            _append_rest(url, partial, model.size * is_weights)
    except Exception as error:  # as in `loading`
        raise LatticeworkError(
            f"{model.name} could not be downloaded: {_first_line(error)}. Run the command again to resume, "
            "or give --model a folder with the model's files"
        ) from error
    if is_weights and digest_file(partial, 64) != model.sha256:
        partial.unlink()
        raise LatticeworkError(f"{model.name} arrived damaged. Run the command again to download it anew")
    partial.replace(path)


def _compiling() -> AbstractContextManager[None]:
    """A download leaves the cores idle, so they compile what later runs would wait for."""
    module, count = "latticework.search.rehearsals", min(core_count(), _MOST_COMPILERS)
    return meanwhile(python_command(module, "share", at, count) for at in range(count))


def _append_rest(url: str, partial: Path, size: int) -> None:
    """`size` is 0 where it is not known."""
    with privately(), partial.open("ab") as file, progress_bar() as bar:
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        headers |= {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
        patience = constants.HF_HUB_DOWNLOAD_TIMEOUT
        with hub.get_session().stream(
            "GET", url, headers=headers, timeout=patience, follow_redirects=True
        ) as reply:
            if reply.status_code == _RANGE_NOT_SATISFIABLE:  # it was all there
                return
            if reply.raise_for_status().status_code != _PARTIAL_CONTENT:
                file.truncate(file.seek(0))
            task = bar.add_task("Downloading", total=size, completed=file.tell(), visible=bool(size))
            for block in reply.iter_bytes():
                bar.advance(task, file.write(block))
        if file.tell() < size:
            raise EOFError(f"the connection ended after {file.tell():,} of {size:,} bytes")
