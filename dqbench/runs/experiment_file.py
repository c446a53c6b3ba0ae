"""An experiment file, checked whole before any work starts. docs/experiments.md describes the keys."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dqbench import attacks, plugins
from dqbench.adapters.lookup import PRESETS, REFERENCE, check_name
from dqbench.data.catalog import SPLITS, has_splits, split_named
from dqbench.data.records import Record, read_text
from dqbench.errors import UserError, choose, unknown, whole_number
from dqbench.files import PathLike, digest, slug
from dqbench.knowledge.choice import KINDS
from dqbench.scoring import PROTOCOLS

_SHARED_KEYS = ("datasets", "seeds", "preset", "settings", "presets", "knowledge")
_KEYS = ("title", "quote", "models", "split", "protocol", "abstain", "attacks", *_SHARED_KEYS)
_MODEL_KEYS = ("model", "label", "checkpoint", "train_on", "train_knowledge", *_SHARED_KEYS)
_SETTINGS = "dqbench.models.training.settings"


@dataclass(frozen=True)
class Cell:
    """One model with one seed on one data set. `train_on` is set where the model is to be trained."""

    label: str
    model: str
    dataset: str
    settings: dict[str, Any]
    knowledge: tuple[str, ...]
    checkpoint: str | None = None
    train_on: str | None = None
    train_knowledge: tuple[str, ...] = ()
    preset: str | None = None
    seed: int | None = None

    def __str__(self) -> str:
        return f"{self.label} on {self.dataset}" + ("" if self.seed is None else f", seed {self.seed}")


@dataclass(frozen=True)
class Overrides:
    """What the command line puts in the place of the file's values. `settings` go to the trained models."""

    preset: str | None = None
    dataset: str | None = None
    seeds: Sequence[int] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    """An attack is its name and its options."""

    title: str
    split: str
    protocol: str
    abstain: bool
    cells: list[Cell]
    attacks: list[tuple[str, dict[str, Any]]]
    quote: str | None = None

    def folder_of(self, cell: Cell, limit: int | None) -> Path:
        """Named by all that defines the cell, so that an edited file neither reuses nor overwrites a run."""
        key = digest([vars(cell), self.split, self.protocol, self.abstain, limit])[:6]
        seed = "" if cell.seed is None else f"-seed{cell.seed}"
        return Path(slug(cell.dataset), f"{slug(cell.label.replace('/', ''))}{seed}-{key}")


def read_experiment(path: PathLike, overrides: Overrides) -> Experiment:
    path = Path(path).expanduser()
    try:
        top = Record(tomllib.loads(read_text(path)), str(path))
    except (ValueError, RecursionError) as error:
        hint = " Write a path with / or in single quotes." if "scape" in str(error) or "hex" in str(error) else ""
        raise UserError(f"{path} is not valid TOML: {error}.{hint}") from None
    _known_keys(top, _KEYS)
    split = top.optional("split", str) or "test"
    cells: dict[tuple[str, str, int | None], Cell] = {}
    for row in _entries(top, "models", "model"):
        for cell in _cells(top, row, overrides, path.parent, split):
            # With --dataset, rows that the file keeps apart by data set fall together.
            if cells.setdefault((cell.label, cell.dataset, cell.seed), cell) is not cell and not overrides.dataset:
                raise row.error(f"{cell} is listed twice. Give each row a label of its own.")
    if not cells:
        raise top.error('there are no models. Add a [[models]] table, with model = "bert" say.')
    return Experiment(
        top.optional("title", str) or path.stem,
        split,
        choose("protocol", top.optional("protocol", str) or "squad", PROTOCOLS),
        bool(top.optional("abstain", bool)),
        list(cells.values()),
        [_attack(entry, path.parent) for entry in _entries(top, "attacks", "name")],
        top.optional("quote", str),
    )


def _cells(top: Record, row: Record, overrides: Overrides, base: Path, split: str) -> list[Cell]:
    _known_keys(row, _MODEL_KEYS)

    def nearest(key: str) -> Record:
        return row if row.has(key) else top

    def knowledge(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name.lower() if name.lower() in KINDS else _file(name, base, "knowledge", KINDS) for name in names)

    name, checkpoint = row.get("model", str), row.optional("checkpoint", str)
    reference = name.lower() in REFERENCE
    trained = reference and not checkpoint
    datasets, seeds = nearest("datasets").strings("datasets"), nearest("seeds").strings("seeds")
    preset = overrides.preset or nearest("preset").optional("preset", str) or "quick"
    train_on = row.optional("train_on", str)
    label = row.optional("label", str)
    layers = [_table(record, key) for record in (top, row) for key in ("settings", "presets")]
    try:
        model = name.lower() if reference else _beside(name, base)
        preset = choose("preset", preset, PRESETS)
        if not trained and (
            stray := [k for k in ("train_on", "train_knowledge", "seeds", "preset", "presets") if row.has(k)]
        ):
            raise UserError(f"{stray[0]!r} is for a reference model that is to be trained. Remove it.")
        numbers = overrides.seeds or [whole_number("A seed", int(s) if s.isdecimal() else s, 0) for s in seeds] or [0]
        known = knowledge(nearest("knowledge").strings("knowledge"))
        cells = []
        for dataset in [overrides.dataset] if overrides.dataset else datasets or ["friendsqa"]:
            dataset = _dataset(dataset, Path() if overrides.dataset else base, split)
            if not trained:
                check_name(model, layers[2])
                saved = checkpoint and _file(checkpoint, base, "checkpoint", ())
                cells.append(Cell(label or _label(name, layers[2]), model, dataset, layers[2], known, saved))
                continue
            source = _dataset(train_on, base, "train") if train_on and not overrides.dataset else dataset
            if source == dataset and not has_splits(dataset):
                raise UserError(f"{dataset} is being scored, so it cannot be trained on. Set train_on.")
            settings = _trained_settings(model, layers, preset, source, overrides.settings)
            taught = knowledge(row.strings("train_knowledge")) or known
            shown = label or _label(model, layers[2] | ({"train_on": train_on} if train_on else {}))
            cells += [Cell(shown, model, dataset, settings, known, None, source, taught, preset, s) for s in numbers]
    except UserError as error:
        raise row.error(str(error)) from None
    return cells


def _trained_settings(
    model: str, layers: list[dict[str, Any]], preset: str, dataset: str, last: Mapping[str, Any]
) -> dict[str, Any]:
    """`layers` are the file's settings and presets, then the row's. Those of other presets are checked too."""
    architecture = plugins.imported(REFERENCE[model])
    settings: dict[str, Any] = {}
    for plain, presets in (layers[:2], layers[2:]):
        for key, values in presets.items():
            name, _, only = key.partition(":")
            if name not in PRESETS or (only and only not in SPLITS) or not isinstance(values, dict):
                choices = [*PRESETS, *(f"{name}:{data}" for name in PRESETS for data in ("friendsqa", "molweni"))]
                raise unknown("table of presets", key, choices)
            plugins.imported(f"{_SETTINGS}:check_settings")(model, architecture, values)
        settings |= plain | presets.get(preset, {}) | presets.get(f"{preset}:{dataset}", {})
    settings |= last
    plugins.imported(f"{_SETTINGS}:make_recipe")(model, architecture, preset, dataset, 0, settings)
    return settings


def _attack(entry: Record, base: Path) -> tuple[str, dict[str, Any]]:
    name = _beside(entry.get("name", str), base)
    options = {key.lower(): value for key, value in entry.fields.items() if key.lower() != "name"}
    try:
        for key, least in (("seed", 0), ("worst_of", 1)):
            whole_number(key, options.get(key, least), least)
        attacks.load_attack(name, {key: value for key, value in options.items() if key not in ("seed", "worst_of")})
    except UserError as error:
        raise entry.error(str(error)) from None
    return name, options


def _entries(top: Record, key: str, name_key: str) -> list[Record]:
    """A list of tables, in which a bare name may stand for a table."""
    value = top.raw(key)
    items = value if isinstance(value, list) else [] if value is None else [value]
    tables = [item if isinstance(item, dict) else {name_key: item} for item in items]
    return [Record(table, f"{top.place}, {key} entry {number}") for number, table in enumerate(tables, 1)]


def _table(record: Record, key: str) -> dict[str, Any]:
    if not isinstance(table := record.raw(key) or {}, dict):
        raise record.error(f"{key!r} must be a table, as in {key} = {{ key = value }}.")
    return table


def _known_keys(record: Record, keys: Sequence[str]) -> None:
    for key in record.fields:
        if key.lower() not in keys:
            raise record.error(str(unknown("key", key, keys)))


def _dataset(name: str, base: Path, split: str) -> str:
    if name.lower() in SPLITS:
        split_named(name.lower(), split)
        return name.lower()
    return name if has_splits(name) else _file(name, base, "data set", SPLITS)


def _file(name: str, base: Path, kind: str, choices: Any) -> str:
    """Paths count from the experiment file."""
    path = base / Path(name).expanduser()
    if not path.exists():
        raise unknown(kind, name, choices, f"There is no {path}.") if choices else UserError(f"There is no {path}.")
    return str(path.resolve())


def _beside(name: str, base: Path) -> str:
    source, _, attribute = name.rpartition(":")
    return f"{(base / Path(source).expanduser()).resolve()}:{attribute}" if source.endswith(".py") else name


def _label(model: str, settings: Mapping[str, Any]) -> str:
    return " ".join([model, *(f"{key}={value}" for key, value in settings.items())])
