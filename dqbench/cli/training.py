"""train and models."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import dqbench
from dqbench import plugins
from dqbench.adapters import lookup
from dqbench.adapters.cached import cached_checkpoints
from dqbench.cli import options as o
from dqbench.cli.output import confirmation, emit, quiet_stdout
from dqbench.data.catalog import has_splits
from dqbench.reports.display import say, stdout
from dqbench.reports.models import checkpoint_summary, model_listing


def train(
    model: Annotated[str, typer.Option("--model", "-m", help=f"One of: {', '.join(lookup.REFERENCE)}.")],
    dataset: o.Dataset = "friendsqa",
    preset: Annotated[str, typer.Option(help="quick or base for a CPU, paper for a GPU.")] = "quick",
    seed: o.Seed = 0,
    settings: o.Set = None,
    knowledge: o.Knowledge = None,
    augment: Annotated[str | None, typer.Option(help="distractor: add attacked copies of questions.")] = None,
    dev: Annotated[Path | None, typer.Option(help="A dev file. Default: a tenth of your training file.")] = None,
    abstain: o.Abstain = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    data_dir: o.DataDir = None,
    out: Annotated[Path | None, typer.Option(help="The checkpoint's folder. Default: in the cache.")] = None,
    overwrite: o.Overwrite = False,
    yes: o.Yes = False,
    as_json: o.Json = False,
) -> None:
    """Train a reference model. The same command resumes an interrupted training."""
    with quiet_stdout():
        checkpoint = dqbench.train(
            model,
            dataset,
            preset=preset,
            seed=seed,
            options=o.parse_settings(settings),
            knowledge=knowledge,
            augment=augment,
            dev=dev,
            abstain=abstain,
            device=device,
            precision=precision,
            data_dir=data_dir,
            out=out,
            overwrite=overwrite,
            confirm=confirmation(yes),
        )

    def display() -> None:
        stdout().print(checkpoint_summary(checkpoint.record))
        data = dataset if has_splits(dataset) else "TEST_FILE"
        command = ["dqbench", "eval", "--model", model, "--dataset", data, "--checkpoint", str(checkpoint.path)]
        say(f"Next: {shlex.join(command)}")

    emit(as_json, checkpoint.record | {"checkpoint": str(checkpoint.path)}, display)


def models(as_json: o.Json = False) -> None:
    """List what --model can name, and the checkpoints in the cache."""
    names = {name: lookup.DESCRIPTIONS[name] for name in (*lookup.BUILT_IN, *lookup.REFERENCE)}
    names |= {f"{prefix}:NAME": lookup.DESCRIPTIONS[prefix] for prefix in lookup.PREFIXED}
    names |= {name: f"plug-in: {target}" for name, target in plugins.installed(lookup.ENTRY_POINTS).items()}
    names |= dict.fromkeys(("file.py:Object", "module:Object"), "your own class or function")
    keys = ("model", "dataset", "preset", "seed", "changed", "dev")
    checkpoints = [{key: record[key] for key in keys} | {"path": str(path)} for path, record in cached_checkpoints()]
    emit(
        as_json,
        {"models": names, "checkpoints": checkpoints},
        lambda: stdout().print(model_listing(names, checkpoints)),
    )
