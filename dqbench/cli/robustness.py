"""attack and compare."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dqbench
from dqbench.cli import options as o
from dqbench.cli.data import advise_abstain
from dqbench.cli.output import emit, quiet_stdout

_PANEL = "distractor"


def attack(
    name: Annotated[str, typer.Argument(help="distractor, rename, file.py:Object or module:Object.")],
    model: Annotated[str | None, Option("--model", "-m", metavar="M", help=o.MODEL_HELP)] = None,
    dataset: o.Dataset = "friendsqa",
    split: o.Split = "test",
    style: Annotated[str | None, Option(help="conflict (the default) or decoy.", rich_help_panel=_PANEL)] = None,
    types: Annotated[str | None, Option(help="who,what (the default), or all.", rich_help_panel=_PANEL)] = None,
    position: Annotated[str | None, Option(help="random (the default), start or end.", rich_help_panel=_PANEL)] = None,
    count: Annotated[int | None, Option(help="Distractors a question. Default: 1.", rich_help_panel=_PANEL)] = None,
    attack_set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An option of your own attack.")] = None,
    worst_of: Annotated[int, Option(metavar="K", help="Keep the most harmful of K candidates.")] = 1,
    seed: o.Seed = 0,
    export: Annotated[Path | None, Option(help="Write the attacked data set here. Needs no model.")] = None,
    settings: o.Set = None,
    knowledge: o.Knowledge = None,
    checkpoint: o.Checkpoint = None,
    no_train: o.NoTrain = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    protocol: o.Protocol = "squad",
    limit: o.Limit = None,
    abstain: o.Abstain = False,
    data_dir: o.DataDir = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Score a model on clean, attacked and control copies of a split."""
    flags = {"style": style, "types": types, "position": position, "count": count}
    attack_options = o.parse_settings(attack_set) | {key: value for key, value in flags.items() if value is not None}
    with quiet_stdout():
        result = dqbench.attack(
            name,
            model,
            dataset,
            split,
            attack_options=attack_options,
            seed=seed,
            worst_of=worst_of,
            export=export,
            options=o.parse_settings(settings),
            knowledge=knowledge,
            checkpoint=checkpoint,
            train=not no_train,
            device=device,
            precision=precision,
            protocol=protocol,
            limit=limit,
            abstain=abstain,
            data_dir=data_dir,
            out=out,
            overwrite=overwrite,
        )
    if export:
        advise_abstain(result.dataset)
    emit(as_json, result.to_json(), lambda: dqbench.show(result))


def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, the baseline first.")],
    metric: Annotated[str, Option(help="um, sm, em or f1.")] = "f1",
    by: Annotated[str | None, Option(metavar="SLICE", help="Also test each group of this slice.")] = None,
    seed: Annotated[int, Option(help="The permutation test's seed.")] = 0,
    as_json: o.Json = False,
) -> None:
    """Test whether runs differ, with questions paired and clustered by dialogue."""
    result = dqbench.compare(*runs, metric=metric, by=by, seed=seed)
    emit(as_json, result.to_json(), lambda: dqbench.show(result))
