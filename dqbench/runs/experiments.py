"""Work through an experiment's cells: train, evaluate and attack."""

import gc
import shutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dqbench import secrecy
from dqbench.adapters.lookup import load
from dqbench.adapters.spec import ModelSpec, Purpose
from dqbench.console import notice
from dqbench.data.traits import traits_of
from dqbench.errors import AdapterError, UserError
from dqbench.files import PathLike, digest, slug
from dqbench.runs.attack import attack
from dqbench.runs.attack_run import ATTACK_SUMMARY
from dqbench.runs.comparison import Comparison
from dqbench.runs.evaluation import evaluate
from dqbench.runs.experiment_file import Cell, Experiment
from dqbench.runs.predictions import score
from dqbench.runs.references import is_reference, load_run
from dqbench.runs.store import DATA, PREDICTIONS, SUMMARY, Displayed, Run
from dqbench.runs.suite import SUITE, SUITE_SUMMARY

DONE, FAILED, TO_DO = "done", "failed", "to do"


@dataclass
class Outcome:
    """How one cell ended. `folders` are its finished run and attacks, which a later failure does not undo."""

    cell: Cell
    status: str = TO_DO
    run: Run | None = None
    folders: list[Path] = field(default_factory=list)
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        scores = {"metrics": self.run.metrics, "run": str(self.run.path)} if self.run else {}
        return self.cell.to_json() | {"status": self.status, "error": self.error} | scores


@dataclass(frozen=True, repr=False)
class ExperimentResult(Displayed):
    """An experiment's outcomes and reports. `comparisons` are by test set: each model against the first.

    >>> dqbench.run_experiment("experiment.toml").comparisons["FriendsQA test"].verdict  # doctest: +SKIP
    """

    experiment: Experiment
    folder: Path
    outcomes: list[Outcome]
    comparisons: dict[str, Comparison]
    reports: list[Path]

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == FAILED]

    def to_json(self) -> dict[str, Any]:
        return {
            "title": self.experiment.title,
            "run": str(self.folder),
            "cells": [outcome.to_json() for outcome in self.outcomes],
            "comparisons": {title: comparison.to_json() for title, comparison in self.comparisons.items()},
            "reports": [str(path) for path in self.reports],
        }


@dataclass(frozen=True)
class Worker:
    """Does an experiment's cells, with the command line's settings."""

    experiment: Experiment
    folder: Path
    limit: int | None
    device: str
    precision: str
    data_dir: PathLike | None
    overwrite: bool
    confirm: Callable[[str], bool] | None

    def look(self, cell: Cell) -> Outcome:
        """What is on disk for a cell."""
        if is_reference(cell.model):
            return Outcome(cell, DONE)
        folder = self._folder(cell)
        try:
            run = load_run(folder / "clean")
        except UserError:
            return Outcome(cell)
        finished = all(
            (folder / _attack_folder(name, own) / (SUITE_SUMMARY if name.lower() == SUITE else ATTACK_SUMMARY)).exists()
            for name, own in self.experiment.attacks
        )
        return Outcome(cell, DONE if finished else TO_DO, run)

    def do(self, cell: Cell) -> Outcome:
        """Each step returns at once if it is finished, and resumes if it was cut."""
        cells, outcome = self.experiment.cells, Outcome(cell, DONE)
        notice(f"[{cells.index(cell) + 1}/{len(cells)}] {cell}", "bold")
        try:
            self._steps(cell, outcome)
        except Exception as error:  # One cell's failure, whatever it is, must not cost the night's other work.
            if not isinstance(error, UserError):
                notice("".join(traceback.format_exception(error.__cause__ if type(error) is AdapterError else error)))
            outcome.status, outcome.error = FAILED, secrecy.masked(str(error)) or type(error).__name__
            notice(f"Failed: {cell}: {outcome.error}", "red")
        gc.collect()  # A model in a reference cycle would keep its GPU memory.
        return outcome

    def _steps(self, cell: Cell, outcome: Outcome) -> None:
        if is_reference(cell.model):  # It has answers to the clean questions alone.
            outcome.run = load_run(cell.model, data_dir=self.data_dir)
            if self.experiment.metrics or self.experiment.judge:
                outcome.run = score(
                    outcome.run, out=self._folder(cell) / "clean", overwrite=self.overwrite, **self._scoring
                )
            outcome.folders.append(outcome.run.path)
            return
        experiment, folder = self.experiment, self._folder(cell)
        spec = ModelSpec(cell.model, cell.settings, cell.checkpoint, device=self.device, precision=self.precision)
        if cell.train_on:
            spec = replace(spec, options={}, checkpoint=self._train(cell, cell.train_on))
        model = replace(load(spec, Purpose(cell.dataset, self.data_dir)), label=cell.label)
        shared: dict[str, Any] = {
            "dataset": cell.dataset,
            "split": experiment.split,
            "knowledge": cell.knowledge,
            **self._scoring,
            "limit": self.limit,
            "abstain": self._abstain(cell.dataset),
            "data_dir": self.data_dir,
            "overwrite": self.overwrite,
        }
        outcome.run = evaluate(model, out=folder / "clean", **shared)
        outcome.folders.append(outcome.run.path)
        for name, settings in experiment.attacks:
            out = folder / _attack_folder(name, settings)
            _copy_once(outcome.run.path, out / "clean")
            own = {key: value for key, value in settings.items() if key in ("seed", "worst_of")}
            rest = {key: value for key, value in settings.items() if key not in own}
            attack(name, model, attack_options=rest, out=out, **own, **shared)
            outcome.folders.append(out)

    @property
    def _scoring(self) -> dict[str, Any]:
        return {key: getattr(self.experiment, key) for key in ("protocol", "metrics", "judge", "judge_options")}

    def _train(self, cell: Cell, dataset: str) -> Path:
        from dqbench.training.job import train

        return train(
            cell.model,
            dataset,
            preset=cell.preset or "quick",
            seed=cell.seed or 0,
            options=cell.settings,
            knowledge=cell.train_knowledge,
            abstain=self._abstain(dataset),
            device=self.device,
            precision=self.precision,
            data_dir=self.data_dir,
            confirm=self.confirm,
        ).path

    def _abstain(self, dataset: str) -> bool:
        """The file's `abstain` is for the data sets that do not declare it themselves."""
        return self.experiment.abstain and traits_of(dataset).may_abstain is None

    def _folder(self, cell: Cell) -> Path:
        return self.folder / self.experiment.folder_of(cell, self.limit)


def _attack_folder(name: str, options: dict[str, Any]) -> str:
    return f"{slug(name)}-{digest([name, secrecy.without_secrets(options)])[:6]}"


def _copy_once(run: Path, target: Path) -> None:
    """Give an attack the clean run, so that its questions are not asked again."""
    if not target.exists():
        scratch = target.with_name(".copying")
        scratch.mkdir(parents=True, exist_ok=True)
        for name in (SUMMARY, PREDICTIONS, DATA):
            shutil.copyfile(run / name, scratch / name)
        scratch.rename(target)
