"""Finding a pretrained backbone's files: on disk if they are there, and on the hub only if not."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants, model_info, scan_cache_dir, snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from certifier.errors import CertifierError
from certifier.folder import BASE_FOLDER, Base

# Nothing that can hold code: no pickled weights and no Python.
_PATTERNS = ["*.safetensors", "*.json", "*.txt", "*.jinja", "tokenizer.model"]


def identify(name: str) -> tuple[Base, Path]:
    """Pin a hub name or a folder to the files that it stands for now."""
    if Path(name).is_dir():
        files = Path(name).resolve()
        return Base(name=str(files), sha256=_digest(files)), files
    files = _snapshot(name, None)
    return Base(name=name, revision=files.name, sha256=_digest(files)), files


def locate(base: Base, model_folder: Path) -> Path:
    """The very files that a model was trained on."""
    if (model_folder / BASE_FOLDER).is_dir():
        files = model_folder / BASE_FOLDER
    else:
        files = _snapshot(base.name, base.revision) if base.revision else Path(base.name)
    if _digest(files) != base.sha256:
        raise CertifierError(f"the base model in {files} is not the one that this model was trained on")
    return files


def members(files: Path) -> list[Path]:
    """The files of a base model's folder that flowcert reads."""
    return [path for pattern in _PATTERNS for path in files.glob(pattern)]


def _snapshot(name: str, revision: str | None) -> Path:
    try:
        return _cached(name, revision) or _download(name, revision)
    except CertifierError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise CertifierError(
            f"cannot get the base model {name} from the hub; without a connection, use a folder made by "
            f"`flowcert models export` ({cause})"
        ) from error


def _cached(name: str, revision: str | None) -> Path | None:
    for each in _revisions(name, revision):
        with suppress(LocalEntryNotFoundError):
            files = snapshot_download(name, revision=each, allow_patterns=_PATTERNS, local_files_only=True)
            if _is_whole(Path(files)):
                return Path(files)
    return None


def _revisions(name: str, revision: str | None) -> Iterator[str | None]:
    """With none named, any will do: the cache has no `main` for files that were fetched by their revision."""
    yield revision
    if not revision and Path(constants.HF_HUB_CACHE).is_dir():
        cached = [each for repo in scan_cache_dir().repos if repo.repo_id == name for each in repo.revisions]
        yield from (each.commit_hash for each in sorted(cached, key=lambda each: -each.last_modified))


def _download(name: str, revision: str | None) -> Path:
    cache = Path(constants.HF_HUB_CACHE)
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if not os.access(cache, os.W_OK):
        raise CertifierError(
            f"the base model {name} cannot be saved in {cache}: set HF_HOME to another folder"
        )
    model_info(name, revision=revision, timeout=10)  # fails at once, where a download would retry
    if not sys.stderr.isatty():
        disable_progress_bars()  # They would break up a log of JSON lines.
    return Path(snapshot_download(name, revision=revision, allow_patterns=_PATTERNS))


def _is_whole(files: Path) -> bool:
    return (files / "config.json").is_file() and any(files.glob("*.safetensors"))


def _digest(files: Path) -> str:
    if not _is_whole(files):
        raise CertifierError(f"{files} is not a base model: it needs config.json and safetensors weights")
    digest = hashlib.sha256()
    for path in [files / "config.json", *sorted(files.glob("*.safetensors"))]:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
