"""Loading a network from Hugging Face, or from a local copy. No code from the model's files is run."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from latticework.errors import LatticeworkError
from latticework.models.hub import cached_folder


def load_parts(name: str, kind: str, configs: Container[type], loader: Any) -> tuple[Any, Any, Any]:
    """The network in float32, its feature extractor and its tokenizer.

    `loader` is the class of transformers that loads networks with these `configs`, and `kind` names them.
    A model that was downloaded whole loads with no request to the hub, so results never change unasked.
    """
    if not Path(name).is_dir() and (folder := cached_folder(name)):
        with suppress(LatticeworkError):
            return load_parts(str(folder), kind, configs, loader)
    try:
        with no_reports():
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if type(config) not in configs:
                raise LatticeworkError(f"{name}: it is a {config.model_type} model, not a {kind} model")
            network, report = loader.from_pretrained(
                name,
                dtype=torch.float32,
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
            )
            # That one weight serves training alone.
            if missing := sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key):
                raise LatticeworkError(
                    f"{name}: it lacks the weights {missing[0]}; is it fine-tuned for {kind}?"
                )
            return (
                network.eval().requires_grad_(False),
                transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False),
                transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False),
            )
    except LatticeworkError:
        raise
    except Exception as error:  # the loaders of five file formats share no narrower class
        hint = "" if Path(name).is_dir() else "there is no such folder, and as a Hugging Face id "
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise LatticeworkError(f"{name}: {hint}it does not load: {cause}") from error


def move_to(device: torch.device, network: torch.nn.Module) -> None:
    """It copies on the CPU too: a weight that still maps the model's file keeps all of it in memory."""
    network._apply(lambda tensor: tensor.to(device, copy=True))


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
