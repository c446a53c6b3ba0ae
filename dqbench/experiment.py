"""`dqbench run`: an experiment file in, its runs, comparisons and reports out."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dqbench.errors import UserError, at_least
from dqbench.files import PathLike, claimed, not_ours, starts_with, write_json
from dqbench.reports.report import chosen_quote, report, require_replaceable
from dqbench.reports.study import gather
from dqbench.runs import spread
from dqbench.runs.comparison import compare_systems
from dqbench.runs.experiment_file import Overrides, read_experiment
from dqbench.runs.experiments import ExperimentResult, Worker
from dqbench.runs.references import is_reference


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
    devices: str | Sequence[str] = (),
    scheduler: str | None = None,
    scheduler_options: Mapping[str, Any] | None = None,
    precision: str = "auto",
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> ExperimentResult:
    """Do what an experiment file lists and is not yet in `out`, by default ./runs/ and the file's name.

    `preset`, `dataset`, `seeds` and `options` replace the file's. A failed cell is recorded, not raised. Cells run
    side by side on `devices`, such as "cuda:0,cuda:1", or as the jobs of a `scheduler`.

    >>> dqbench.run_experiment("reference_models/experiments/ladder.toml", seeds=[0, 1]).reports  # doctest: +SKIP
    """
    at_least("--limit", limit, 1)
    if devices and (scheduler or device != "auto"):
        raise UserError("--devices cannot go with --device or --scheduler. Leave one out.")
    experiment = read_experiment(path, Overrides(preset, dataset, seeds, options or {}))
    quote = chosen_quote(experiment.quote)
    if limit and any(is_reference(cell.model) for cell in experiment.cells):
        raise UserError("A ref: row answers the whole split, so it cannot be compared under --limit. Leave one out.")
    folder = Path(out or Path("runs", Path(path).stem)).expanduser().absolute()
    worker = Worker(experiment, folder, limit, device, precision, data_dir, overwrite, confirm)
    if dry_run:
        return ExperimentResult(experiment, folder, list(map(worker.look, experiment.cells)), {}, [])
    reports, summary = (
        [folder / f"report.{suffix}" for suffix in ("html", "md", "tex", "csv")],
        folder / "experiment.json",
    )
    for file in reports:
        require_replaceable(file)
    if summary.exists() and not starts_with(summary, '{\n "title": '):
        raise not_ours(summary)
    with claimed(folder):
        if scheduler:
            outcomes = spread.on_cluster(worker, scheduler, scheduler_options or {})
        elif devices:
            outcomes = spread.on_devices(worker, [devices] if isinstance(devices, str) else devices)
        else:
            outcomes = list(map(worker.do, experiment.cells))
        finished = [place for outcome in outcomes for place in outcome.folders]
        comparisons = {
            benchmark.title: compare_systems(benchmark.systems)
            for benchmark in (gather(finished) if finished else ())
            if len(benchmark.systems) > 1
        }
        reports = reports if finished else []
        for file in reports:
            figures = folder / "figures" if file is reports[0] else None
            report(finished, out=file, published=True, quote=quote, figures=figures)
        result = ExperimentResult(experiment, folder, outcomes, comparisons, reports)
        write_json(summary, result.to_json())
    return result
