"""The cache folder, digests, and writes that happen whole or not at all."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from dqbench.errors import UserError

PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    chosen = os.environ.get("DQBENCH_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("dialogue-qa-bench")


def slug(name: str) -> str:
    """The last part of a name, made safe for a folder."""
    return re.sub(r"[^\w.]+", "-", name.rstrip("/").rsplit("/", 1)[-1]).strip("-.")[:60] or "unnamed"


def digest(value: Any) -> str:
    """A short, stable digest of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def content_digest(path: Path) -> str:
    """A digest of a file, or of the files directly inside a folder."""
    if path.is_dir():
        return digest({file.name: content_digest(file) for file in path.iterdir() if file.is_file()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def write_text(path: Path, chunks: Iterable[str]) -> None:
    # JSON input may hold half a surrogate pair. Escaping it keeps JSON output valid.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    write_text(path, [json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False, default=str), "\n"])


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    write_text(path, (encode(value) + "\n" for value in values))


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other commands out of it."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another command is writing to {folder}. Wait, or choose another --out.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    try:
        yield
    finally:
        lock.release()
