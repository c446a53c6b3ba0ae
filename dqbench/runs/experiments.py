"""Work through an experiment's cells: train, evaluate and attack."""

import gc
import shutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dqbench import plugins
from dqbench.adapters import ModelRequest, load_model
from dqbench.console import notice
from dqbench.errors import AdapterError, UserError
from dqbench.files import PathLike, digest, slug
from dqbench.runs.evaluation import evaluate
from dqbench.runs.experiment_file import Cell, Experiment
from dqbench.runs.robustness import ATTACK_SUMMARY, attack
from dqbench.runs.store import Run, load_run

DONE, FAILED, TO_DO = "done", "failed", "to do"


@dataclass
class Outcome:
    """`folders` are the cell's finished run and attacks, which a failure later in the cell does not undo."""

    cell: Cell
    status: str = TO_DO
    run: Run | None = None
    folders: list[Path] = field(default_factory=list)
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        scores = {"metrics": self.run.metrics, "run": str(self.run.path)} if self.run else {}
        return vars(self.cell) | {"status": self.status, "error": self.error} | scores


@dataclass(frozen=True)
class Worker:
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
        folder = self._folder(cell)
        try:
            run = load_run(folder / "clean")
        except UserError:
            return Outcome(cell)
        finished = all((folder / _attack_folder(*entry) / ATTACK_SUMMARY).exists() for entry in self.experiment.attacks)
        return Outcome(cell, DONE if finished else TO_DO, run)

    def do(self, cell: Cell) -> Outcome:
        """Each step returns at once if it is finished, and resumes if it was cut."""
        outcome = Outcome(cell, DONE)
        try:
            self._steps(cell, outcome)
        except Exception as error:  # One cell's failure, whatever it is, must not cost the night's other work.
            if not isinstance(error, UserError):
                notice("".join(traceback.format_exception(error.__cause__ if type(error) is AdapterError else error)))
            outcome.status, outcome.error = FAILED, str(error) or type(error).__name__
            notice(f"Failed: {cell}: {outcome.error}", "red")
        gc.collect()  # A model in a reference cycle would keep its GPU memory.
        return outcome

    def _steps(self, cell: Cell, outcome: Outcome) -> None:
        experiment, folder = self.experiment, self._folder(cell)
        place: dict[str, Any] = {"device": self.device, "precision": self.precision, "data_dir": self.data_dir}
        options, checkpoint = cell.settings, cell.checkpoint
        if cell.train_on:
            checkpoint = plugins.imported("dqbench:train")(
                cell.model,
                cell.train_on,
                preset=cell.preset,
                seed=cell.seed,
                options=options,
                knowledge=cell.train_knowledge,
                abstain=experiment.abstain and cell.train_on != "friendsqa",
                confirm=self.confirm,
                **place,
            ).path
            options = {}
        model = load_model(cell.model, ModelRequest(options, checkpoint=checkpoint, **place))
        model = replace(model, label=cell.label)
        shared: dict[str, Any] = {
            "dataset": cell.dataset,
            "split": experiment.split,
            "knowledge": cell.knowledge,
            "protocol": experiment.protocol,
            "limit": self.limit,
            "abstain": experiment.abstain and cell.dataset != "friendsqa",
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

    def _folder(self, cell: Cell) -> Path:
        return self.folder / self.experiment.folder_of(cell, self.limit)


def _attack_folder(name: str, options: dict[str, Any]) -> str:
    return f"{slug(name)}-{digest([name, options])[:6]}"


def _copy_once(run: Path, target: Path) -> None:
    """Give an attack the clean run, so that its questions are not asked again."""
    if not target.exists():
        scratch = target.with_name(".copying")
        shutil.copytree(run, scratch, dirs_exist_ok=True)
        scratch.rename(target)
