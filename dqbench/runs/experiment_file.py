"""An experiment file, checked whole before any work starts. docs/experiments.md describes the keys."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from dqbench import attacks, schema, secrecy
from dqbench.adapters.lookup import check_options, find
from dqbench.data.catalog import has_splits, split_named
from dqbench.data.records import read_text
from dqbench.data.traits import DEFAULT, NAMED
from dqbench.errors import UserError, choose, unknown, whole_number
from dqbench.files import PathLike, digest, slug
from dqbench.knowledge.choice import KINDS
from dqbench.models.catalog import REFERENCE
from dqbench.plugins import Plugin
from dqbench.runs import references
from dqbench.runs.scorer import Scorer
from dqbench.runs.suite import SUITE
from dqbench.schema import Amount
from dqbench.scoring import PROTOCOLS
from dqbench.training.architectures import is_architecture, load_architecture
from dqbench.training.recipe import PRESETS, check_settings, make_recipe

T = TypeVar("T")
_LISTS = ("datasets", "seeds", "knowledge", "train_knowledge", "models", "attacks", "metrics")


@dataclass(frozen=True, kw_only=True)
class _Shared:
    """The keys that the file and each of its rows may have. The row's value wins."""

    datasets: list[str] | None = None
    seeds: list[Amount] | None = None
    preset: str | None = None
    knowledge: list[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    presets: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class _File(_Shared):
    title: str | None = None
    quote: str | None = None
    split: str = "test"
    protocol: str = "squad"
    abstain: bool = False
    metrics: list[str] = field(default_factory=list)
    judge: str | None = None
    judge_settings: dict[str, Any] = field(default_factory=dict)
    models: list[Any] = field(default_factory=list)
    attacks: list[Any] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class _Row(_Shared):
    model: str
    label: str | None = None
    checkpoint: str | None = None
    train_on: str | None = None
    train_knowledge: list[str] | None = None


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

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"settings": secrecy.without_secrets(self.settings)}


@dataclass(frozen=True)
class Overrides:
    """What the command line puts in the place of the file's values. `settings` go to the trained models."""

    preset: str | None = None
    dataset: str | None = None
    seeds: Sequence[int] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    """The work that an experiment file lists: its cells, and for each the attacks, as a name and options."""

    title: str
    split: str
    protocol: str
    abstain: bool
    cells: list[Cell]
    attacks: list[tuple[str, dict[str, Any]]]
    quote: str | None = None
    metrics: Sequence[str] = ()
    judge: str | None = None
    judge_options: Mapping[str, Any] = field(default_factory=dict)

    def folder_of(self, cell: Cell, limit: int | None) -> Path:
        """Named by all that defines the cell, so that an edited file neither reuses nor overwrites a run."""
        key = digest([cell.to_json(), self.split, self.protocol, self.abstain, limit])[:6]
        seed = "" if cell.seed is None else f"-seed{cell.seed}"
        return Path(slug(cell.dataset), f"{slug(cell.label.replace('/', ''))}{seed}-{key}")


def read_experiment(path: PathLike, overrides: Overrides) -> Experiment:
    path = Path(path).expanduser()
    try:
        content = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        hint = " Write a path with / or in single quotes." if "scape" in str(error) or "hex" in str(error) else ""
        raise UserError(f"{path} is not valid TOML: {error}.{hint}") from None
    with _at(str(path)):
        file = _table(_File, content)
        protocol = choose("protocol", file.protocol, PROTOCOLS)
        metrics = [_beside(name, path.parent) for name in file.metrics]
        Scorer.of(protocol, metrics, file.judge, file.judge_settings)
        if not file.models:
            raise UserError('there are no models. Add a [[models]] table, with model = "bert" say.')
    cells: dict[tuple[str, str, int | None], Cell] = {}
    for number, entry in enumerate(file.models, 1):
        with _at(f"{path}, models entry {number}"):
            row = _table(_Row, entry if isinstance(entry, dict) else {"model": entry})
            for cell in _cells(file, row, overrides, path.parent):
                # With --dataset, rows that the file keeps apart by data set fall together.
                if cells.setdefault((cell.label, cell.dataset, cell.seed), cell) is not cell and not overrides.dataset:
                    raise UserError(f"{cell} is listed twice. Give each row a label of its own.")
    listed = []
    for number, entry in enumerate(file.attacks, 1):
        with _at(f"{path}, attacks entry {number}"):
            listed.append(_attack(entry if isinstance(entry, dict) else {"name": entry}, path.parent))
    return Experiment(
        file.title or path.stem,
        file.split,
        protocol,
        file.abstain,
        [*cells.values()],
        listed,
        file.quote,
        metrics,
        file.judge,
        file.judge_settings,
    )


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def _table(kind: type[T], content: Mapping[str, Any]) -> T:
    """Keys are read in any letter case, one value may stand for a list of one, and a seed may be quoted."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    values = {choose("key", key, known): value for key, value in content.items()}
    values |= {key: [values[key]] for key in _LISTS if not isinstance(values.get(key, []), list)}
    if "seeds" in values:
        values["seeds"] = [int(seed) if str(seed).isdecimal() else seed for seed in values["seeds"]]
    return schema.checked(kind, values)


def _cells(file: _File, row: _Row, overrides: Overrides, base: Path) -> list[Cell]:
    listed = [overrides.dataset] if overrides.dataset else row.datasets or file.datasets or [DEFAULT]
    datasets = [_dataset(name, Path() if overrides.dataset else base, file.split) for name in listed]
    if references.is_reference(row.model):
        return _reference_cells(row, datasets, file.split)
    model = row.model.lower() if row.model.lower() in REFERENCE else _beside(row.model, base)
    knowledge = _knowledge(file.knowledge if row.knowledge is None else row.knowledge, base)
    plugin, arguments = find(model)
    if row.checkpoint or not is_architecture(plugin.target):
        _refuse_keys(row, "train_on", "train_knowledge", "seeds", "preset", "presets")
        check_options(plugin, arguments, row.settings)
        checkpoint = row.checkpoint
        if checkpoint and not checkpoint.startswith("hf:"):
            checkpoint = _file(checkpoint, base, "checkpoint", ())
        label = row.label or _label(row.model, row.settings)
        return [Cell(label, model, dataset, row.settings, knowledge, checkpoint) for dataset in datasets]
    architecture = load_architecture(plugin)
    preset = choose("preset", overrides.preset or row.preset or file.preset or "quick", PRESETS)
    label = row.label or _label(architecture.name, row.settings | ({"train_on": row.train_on} if row.train_on else {}))
    cells = []
    for dataset in datasets:
        source = _dataset(row.train_on, base, "train") if row.train_on and not overrides.dataset else dataset
        if source == dataset and not has_splits(dataset):
            raise UserError(f"{dataset} is being scored, so it cannot be trained on. Set train_on.")
        settings = _trained_settings(architecture, [file, row], preset, source, overrides.settings)
        taught = _knowledge(row.train_knowledge, base) or knowledge
        cells += [
            Cell(label, model, dataset, settings, knowledge, None, source, taught, preset, seed)
            for seed in overrides.seeds or row.seeds or file.seeds or [0]
        ]
    return cells


def _reference_cells(row: _Row, datasets: list[str], split: str) -> list[Cell]:
    """A `ref:` row is already measured, on its own data set and with its own seeds."""
    _refuse_keys(row, *(field.name for field in fields(_Row) if field.name not in ("model", "datasets")))
    name = choose("reference run", row.model, references.names())
    reference = references.read_reference(name)
    if reference["dataset"] not in datasets or reference["split"] != split_named(reference["dataset"], split):
        raise UserError(
            f"{name} was measured on {reference['dataset']} {reference['split']}, which is not scored here."
        )
    return [
        Cell(name, f"{name}@{seed}", reference["dataset"], {}, (), seed=seed) for seed in references.seeds(reference)
    ]


def _refuse_keys(row: _Row, *keys: str) -> None:
    for key in keys:
        if getattr(row, key):
            raise UserError(f"{key!r} does not apply to {row.model}, which is not trained here. Remove it.")


def _trained_settings(
    architecture: Plugin, layers: Sequence[_Shared], preset: str, dataset: str, last: Mapping[str, Any]
) -> dict[str, Any]:
    """A later layer's settings win. Those for other presets are checked too."""
    tables = [*PRESETS, *(f"{name}:{data}" for name in PRESETS for data in NAMED)]
    settings: dict[str, Any] = {}
    for layer in layers:
        for key, values in layer.presets.items():
            if key not in tables:
                raise unknown("table of presets", key, tables)
            check_settings(architecture, values)
        settings |= layer.settings | layer.presets.get(preset, {}) | layer.presets.get(f"{preset}:{dataset}", {})
    settings |= last
    make_recipe(architecture, preset, dataset, 0, settings)
    return settings


def _attack(entry: Mapping[str, Any], base: Path) -> tuple[str, dict[str, Any]]:
    options = {key.lower(): value for key, value in entry.items()}
    name = _beside(schema.checked(str, options.pop("name", None), "name"), base)
    for key, least in (("seed", 0), ("worst_of", 1)):
        whole_number(key, options.get(key, least), least)
    if name.lower() in ("written", SUITE) and "file" in options:
        options["file"] = _file(options["file"], base, "file", ())
    if name.lower() != SUITE and not (name.lower() == "written" and "writer" in options):
        attacks.load_attack(name, {key: value for key, value in options.items() if key not in ("seed", "worst_of")})
    return name, options


def _knowledge(names: Sequence[str] | None, base: Path) -> tuple[str, ...]:
    return tuple(
        name.lower() if name.lower() in KINDS else _file(name, base, "knowledge", KINDS) for name in names or ()
    )


def _dataset(name: str, base: Path, split: str) -> str:
    if name.lower() in NAMED:
        split_named(name.lower(), split)
        return name.lower()
    return name if has_splits(name) else _file(name, base, "data set", NAMED)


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
    return " ".join([model, *(f"{key}={value}" for key, value in secrecy.without_secrets(settings).items())])
