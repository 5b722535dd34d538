"""Loading a network from Hugging Face, or from a local copy. No code from the model's files is run."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from latticework.errors import LatticeworkError
from latticework.models.hub import cached_folder, commit, loading
from latticework.nn.hardware import device_memory
from latticework.nn.tensor_file import verify_checksums


def load_parts(
    name: str, kind: str, configs: Container[type], loader: Any, device: torch.device | None = None
) -> tuple[Any, Any, Any]:
    """What `load_network` gives, with its feature extractor and its tokenizer.

    A model that was downloaded whole loads with no request to the hub, so results never change unasked.
    """
    if not Path(name).is_dir() and (folder := cached_folder(name)):
        with suppress(LatticeworkError):
            return load_parts(str(folder), kind, configs, loader, device)
    network = load_network(name, kind, configs, loader, device)
    with loading(name), no_reports():
        features = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        return network, features, transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_network(
    name: str, kind: str, configs: Container[type], loader: Any, device: torch.device | None = None
) -> Any:
    """In float32. `loader` is the class for networks with these `configs`, which `kind` names."""
    if Path(name).is_dir():
        verify_checksums(Path(name))
    with loading(name), no_reports():
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if type(config) not in configs:
            raise LatticeworkError(f"{name}: it is a {config.model_type} model, not a {kind} model")
        network, report = loader.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, weights_only=True, output_loading_info=True
        )
    # That one weight serves training alone.
    if missing := sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key):
        raise LatticeworkError(f"{name}: it lacks the weights {missing[0]}; is it fine-tuned for {kind}?")
    with device_memory(device):
        return network.eval().requires_grad_(False).to(device)


def load_adapter(name: str, network: Any, language: str) -> None:
    """Swap in a language's own layers, of the same commit as the others. They may need a download."""
    network.config.name_or_path = name
    with loading(name), no_reports():
        network.load_adapter(language, revision=None if Path(name).is_dir() else commit(name))
    network.eval().requires_grad_(False)


@contextmanager
def no_reports() -> Iterator[None]:
    """Silence transformers' table of unused weights and its bar, which say nothing that we do not check."""
    log = transformers.logging
    level, hook = (
        log.get_verbosity(),
        log.set_tqdm_hook(lambda make, args, kw: make(*args, **{**kw, "disable": True})),
    )
    log.set_verbosity_error()
    try:
        yield
    finally:
        log.set_verbosity(level)
        log.set_tqdm_hook(hook)
