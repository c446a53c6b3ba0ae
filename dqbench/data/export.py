"""Export a data set, and only to where nothing is lost."""

import json
from collections.abc import Iterable
from pathlib import Path

from dqbench.data import native
from dqbench.data.build import Remarks
from dqbench.data.dataset import Dataset
from dqbench.data.records import Record
from dqbench.data.writers import WRITERS
from dqbench.errors import UserError, choose
from dqbench.files import PathLike, not_ours, refuse_inputs, starts_with, write_json_lines

LAYOUTS = ("native", *WRITERS)
_VERSION = "exported by dqbench"


def export(data: Dataset, path: Path, layout: str = "native") -> None:
    if (layout := choose("layout", layout, LAYOUTS)) == "native":
        data.save(path)
    else:
        write_json_lines(path, [{"version": _VERSION, "data": WRITERS[layout](data.examples)}])


def require_exportable(path: Path, inputs: Iterable[PathLike]) -> None:
    """An export may replace an earlier export, but no input and no other file."""
    refuse_inputs([path], inputs)
    if path.is_file() and path.stat().st_size and not _is_an_export(path):
        raise not_ours(path)


def _is_an_export(path: Path) -> bool:
    if not starts_with(path, '{"id": '):
        return starts_with(path, f'{{"version": "{_VERSION}"')
    with path.open(encoding="utf-8", errors="replace") as file:
        return all(map(_is_our_line, file))


def _is_our_line(line: str) -> bool:
    """Is it, to the byte, what we would write for that dialogue?"""
    try:
        record = Record.of(json.loads(line), "")
        ours = native.line(native.read_dialogue(record), list(native.read(record, Remarks())))
    except (UserError, ValueError):
        return False
    return line == json.dumps(ours, ensure_ascii=False) + "\n"
