"""`dqbench run`: an experiment file in, its runs, comparisons and reports out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType, group

from dqbench.console import notice
from dqbench.errors import at_least
from dqbench.files import PathLike, claimed, write_json
from dqbench.reports.report import report
from dqbench.reports.study import gather
from dqbench.reports.widgets import figure, plain, table
from dqbench.runs.comparison import Comparison, compare
from dqbench.runs.experiment_file import Experiment, Overrides, read_experiment
from dqbench.runs.experiments import FAILED, Outcome, Worker
from dqbench.runs.store import Displayed


@dataclass(frozen=True, repr=False)
class ExperimentResult(Displayed):
    """`comparisons` are by test set: each model against the first."""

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


def run_experiment(
    path: PathLike,
    *,
    preset: str | None = None,
    dataset: str | None = None,
    seeds: Sequence[int] = (),
    options: Mapping[str, Any] | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    device: str = "auto",
    precision: str = "auto",
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> ExperimentResult:
    """Do what an experiment file lists and is not yet in `out`, by default ./runs/ and the file's name.

    `preset`, `dataset`, `seeds` and `options` replace the file's. A failed cell is recorded, not raised.
    """
    at_least("--limit", limit, 1)
    experiment = read_experiment(path, Overrides(preset, dataset, seeds, options or {}))
    folder = Path(out or Path("runs", Path(path).stem)).expanduser().absolute()
    worker = Worker(experiment, folder, limit, device, precision, data_dir, overwrite, confirm)
    if dry_run:
        return ExperimentResult(experiment, folder, list(map(worker.look, experiment.cells)), {}, [])
    with claimed(folder):
        outcomes = []
        for number, cell in enumerate(experiment.cells, 1):
            notice(f"[{number}/{len(experiment.cells)}] {cell}", "bold")
            outcomes.append(worker.do(cell))
        finished = [place for outcome in outcomes for place in outcome.folders]
        comparisons = {
            benchmark.title: compare(run for system in benchmark.systems for run in system.runs)
            for benchmark in (gather(finished) if finished else ())
            if len(benchmark.systems) > 1
        }
        reports = [folder / f"report.{suffix}" for suffix in ("html", "md", "tex", "csv") if finished]
        for file in reports:
            report(finished, out=file, published=True, quote=experiment.quote)
        result = ExperimentResult(experiment, folder, outcomes, comparisons, reports)
        write_json(folder / "experiment.json", result.to_json())
    return result


@group()
def experiment_tables(result: ExperimentResult) -> Iterator[RenderableType]:
    yield plain(result.experiment.title, "bold")
    rows = [
        [
            o.cell.label,
            Path(o.cell.dataset).name,
            o.cell.preset or "",
            "" if o.cell.seed is None else o.cell.seed,
            *(figure(o.run.metrics[metric] if o.run else None) for metric in ("em", "f1")),
            plain(o.status, "red" if o.error else ""),
        ]
        for o in result.outcomes
    ]
    yield table(["model", "data set", "preset", "seed", "EM", "F1", "status"], rows, text_columns=3)
    for name, options in result.experiment.attacks:
        yield plain(" ".join([f"Each is attacked with {name}", *(f"{k}={v}" for k, v in options.items())]))
    for title, comparison in result.comparisons.items():
        yield ""
        yield plain(f"{title}: {comparison.verdict}")
    for outcome in result.failed:
        yield ""
        yield plain(f"Failed: {outcome.cell}: {outcome.error}", "red")
