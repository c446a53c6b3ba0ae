"""An experiment's outcomes, for the terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType, group

from dqbench import secrecy
from dqbench.reports.widgets import figure, plain, table
from dqbench.runs.experiments import ExperimentResult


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
        shown = (f"{key}={value}" for key, value in secrecy.without_secrets(options).items())
        yield plain(" ".join([f"Each is attacked with {name}", *shown]))
    for title, comparison in result.comparisons.items():
        yield ""
        yield plain(f"{title}: {comparison.verdict}")
    for outcome in result.failed:
        yield ""
        yield plain(f"Failed: {outcome.cell}: {outcome.error}", "red")
