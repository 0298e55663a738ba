"""Find, download and open Hugging Face models."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from datashield_lint.errors import DatashieldError, ModelError
from datashield_lint.progress import note

_FILES = ["*.json", "*.safetensors", "*.jinja", "*.model", "*.txt", "*.tiktoken"]
_OTHER_COPIES = ["*/*", "consolidated*"]
# transformers changes torch's default number format, for all threads, while it builds a model.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class ModelRef:
    """A hub id and commit, or a local folder and the hash of its files."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False


@contextmanager
def loading(model: ModelRef) -> Iterator[None]:
    """Report any failure inside as a model that cannot be loaded."""
    try:
        yield
    except DatashieldError:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        at = f" at revision {model.revision}" if model.revision else ""
        raise ModelError(f"cannot load model {model.name}{at}: {cause}") from error


@cache
def model_folder(model: ModelRef) -> Path:
    """The model's files. A pinned model that is on disk needs no network."""
    with loading(model):
        if not Path(model.name).is_dir():
            return _snapshot(model)
        if model.revision and model.revision != _folder_hash(Path(model.name)):
            raise ModelError(
                f"the files in {model.name} are not revision {model.revision}; "
                "restore them or build the basis again"
            )
        return Path(model.name)


def pinned(model: ModelRef) -> ModelRef:
    """The same model, with the revision that it has now."""
    folder = model_folder(model)
    if Path(model.name).is_dir():
        return ModelRef(str(folder.resolve()), _folder_hash(folder), model.trust_remote_code)
    return ModelRef(model.name, folder.name, model.trust_remote_code)


def load_pretrained(auto_class: Any, model: ModelRef, **options: Any) -> Any:
    """Call `auto_class.from_pretrained` quietly, on the model's local files."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with _ONE_AT_A_TIME, loading(model):
        return auto_class.from_pretrained(
            model_folder(model), trust_remote_code=model.trust_remote_code, **options
        )


def load_weights(auto_class: Any, model: ModelRef, **options: Any) -> Any:
    """Like `load_pretrained`, but refuses pickles, and weights that would be left random."""
    network, report = load_pretrained(
        auto_class,
        model,
        use_safetensors=True,
        use_kernels=False,  # Else, on a GPU, transformers downloads code from the hub and runs it.
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"cannot load model {model.name}: its files lack {missing[0]}")
    return network.eval()


def _snapshot(model: ModelRef) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    request: dict[str, Any] = {
        "repo_id": model.name,
        "revision": model.revision,
        "allow_patterns": [*_FILES, "*.py"] if model.trust_remote_code else _FILES,
        "ignore_patterns": _OTHER_COPIES,
    }
    try:
        folder = Path(snapshot_download(**request, local_files_only=True))
        if any(folder.glob("*.safetensors")):
            return folder
    except LocalEntryNotFoundError:
        pass
    files = snapshot_download(**request, dry_run=True)
    size = sum(file.file_size or 0 for file in files if file.will_download)
    note(f"Downloading {model.name} ({size / 1e6:,.0f} MB). This happens once.")
    return Path(snapshot_download(**request))


def _folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
