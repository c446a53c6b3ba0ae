"""Names on the Hub, what to do when one fails, and the rows of a Hub data set or a Parquet file."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dqbench.core.errors import UserError, unknown
from dqbench.data.records import Record

_SPLIT_NAMES = {"dev": ("dev", "validation", "valid")}
_LOG_IN = "log in: run hf auth login, or set HF_TOKEN"


class NoSuchSplit(UserError):
    """The data set exists, but not this split of it."""


class Rows(NamedTuple):
    records: list[Record]
    commit: str | None  # None for local files


def name_and_revision(name: str) -> tuple[str, str | None]:
    """NAME@REVISION names a branch, a tag or a commit. An "@" in the path of a folder is part of that path."""
    repository, _, revision = name.partition("@")
    return (name, None) if os.path.exists(name) else (repository, revision or None)


def advice(error: BaseException, otherwise: str) -> str:
    """The next step after a failed download. The libraries wrap the Hub's answer in errors of their own."""
    from huggingface_hub import errors

    cause: BaseException | None = error
    while cause:
        if isinstance(cause, errors.GatedRepoError):
            return f"It is gated. Accept its terms on its page on the Hub, and {_LOG_IN}."
        if isinstance(cause, errors.RepositoryNotFoundError):
            return f"{otherwise} If it is private, {_LOG_IN}."
        if isinstance(cause, errors.RevisionNotFoundError):
            return "After @, give one of its branches, tags or commits."
        cause = cause.__cause__ or cause.__context__
    return otherwise


def read_rows(name: str | Path, split: str) -> Rows:
    """`name` is a Parquet file's path, a data set's folder, or NAME[:CONFIGURATION][@REVISION]."""
    try:
        import datasets
    except ImportError:
        raise UserError(f"Reading {name} needs the datasets library: pip install datasets") from None
    commit = revision = None
    try:
        if isinstance(name, Path):
            splits = {split: datasets.Dataset.from_parquet(str(name))}
        else:
            repository, configuration, revision = _parts(name)
            splits = datasets.load_dataset(repository, configuration, revision=revision, keep_in_memory=False)
            commit = _commit_of(splits)
    except Exception as error:  # datasets, pyarrow and the Hub client share no narrower base class.
        usual = (
            "Check the name (hf:NAME or hf:NAME:CONFIGURATION) and the network, "
            "or use local files with --data-dir, or the built-in sample with --dataset demo."
        )
        raise UserError(f"Cannot load {name}: {error.__cause__ or error}\n{advice(error, usual)}") from None
    if revision and commit:
        _require_revision(repository, revision, commit)
    found = next((key for key in _SPLIT_NAMES.get(split, (split,)) if key in splits), None)
    if found is None:
        raise NoSuchSplit(str(unknown(f"split of {name}:", split, list(splits))))
    if not len(splits[found]):
        raise UserError(f"{name} has no rows in its {found} split.")
    return Rows([Record(row, f"{name}, row {index}") for index, row in enumerate(splits[found].to_list(), 1)], commit)


def _commit_of(splits: Any) -> str | None:
    """datasets keeps a Hub data set in a folder that is named after its commit."""
    folders = (Path(file["filename"]).parent.name for split in splits.values() for file in split.cache_files)
    return next((folder for folder in folders if re.fullmatch("[0-9a-f]{40}", folder)), None)


def _require_revision(repository: str, revision: str, commit: str) -> None:
    """When the Hub fails, datasets reads its newest cached copy, whichever revision was asked for."""
    from huggingface_hub import dataset_info

    with suppress(Exception):  # The Hub's errors and the network's share no narrower base class.
        if commit.startswith(revision) or dataset_info(repository, revision=revision).sha == commit:
            return
    raise UserError(
        f"Cannot get {repository} at {revision} from the Hub, and the cached copy may be another revision. "
        f"Check the network, or name that copy: @{commit}."
    )


def _parts(name: str) -> tuple[str, str | None, str | None]:
    """The repository, the configuration and the revision, which may follow either of the others."""
    repository, _, configuration = name.rpartition(":")
    if not repository or os.path.exists(name):
        repository, configuration = name, ""
    repository, revision = name_and_revision(repository)
    configuration, _, later = configuration.partition("@")
    return repository, configuration or None, revision or later or None
