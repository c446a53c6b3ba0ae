"""The finished checkpoints in the cache, listed without importing torch."""

from pathlib import Path
from typing import Any

from dqbench.console import warn
from dqbench.data.records import read_json
from dqbench.errors import UserError
from dqbench.files import cache_dir

MANIFEST = "checkpoint.json"
_NEEDED = {"model", "dataset", "preset", "seed", "settings", "options", "changed", "dev"}


def checkpoints_folder() -> Path:
    return cache_dir() / "checkpoints"


def cached_checkpoints(model: str = "*") -> list[tuple[Path, dict[str, Any]]]:
    """Each folder with its `checkpoint.json`, the newest first."""
    found = []
    for manifest in sorted(checkpoints_folder().glob(f"{model}/*/*/{MANIFEST}"), key=lambda p: -p.stat().st_mtime):
        try:
            record = read_json(manifest)[0].fields
        except UserError:
            record = {}
        if not _NEEDED.issubset(record):
            warn(f"Ignoring the damaged checkpoint {manifest.parent}. Delete it.")
        elif record.get("finished"):
            found.append((manifest.parent, record))
    return found
