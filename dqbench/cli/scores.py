"""eval, score, ask and check."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dqbench
from dqbench.cli import options as o
from dqbench.cli.output import emit, quiet_stdout
from dqbench.data.transcript import read_transcript
from dqbench.reports.display import stdout
from dqbench.reports.terminal import answer_in_place, findings_list


def evaluate(
    model: o.Model,
    dataset: o.Dataset = "friendsqa",
    split: o.Split = "test",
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
    """Ask a model every question of a split, and score it."""
    with quiet_stdout():
        run = dqbench.evaluate(
            model,
            dataset,
            split,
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
    emit(as_json, run.to_json(), lambda: dqbench.show(run))


def score(
    predictions: Annotated[Path, typer.Argument(help="A JSON or JSON Lines file of answers.")],
    dataset: o.Dataset = "friendsqa",
    split: o.Split = "test",
    protocol: o.Protocol = "squad",
    allow_missing: Annotated[bool, typer.Option("--allow-missing", help="Score missing ids as wrong.")] = False,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: the file's.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed it was trained with, for compare.")] = None,
    limit: o.Limit = None,
    abstain: o.Abstain = False,
    data_dir: o.DataDir = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Score a predictions file."""
    with quiet_stdout():
        run = dqbench.score(
            predictions,
            dataset,
            split,
            protocol=protocol,
            allow_missing=allow_missing,
            name=name,
            seed=seed,
            limit=limit,
            abstain=abstain,
            data_dir=data_dir,
            out=out,
            overwrite=overwrite,
        )
    emit(as_json, run.to_json(), lambda: dqbench.show(run))


def ask(
    transcript: Annotated[Path, typer.Argument(help="A text file of 'Name: text' lines.")],
    question: Annotated[str, typer.Argument(help="The question, in quotation marks.")],
    model: o.Model,
    settings: o.Set = None,
    checkpoint: o.Checkpoint = None,
    no_train: o.NoTrain = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    abstain: o.Abstain = False,
    dataset: Annotated[str, typer.Option(help="What a reference model is trained on.")] = "friendsqa",
    data_dir: o.DataDir = None,
    as_json: o.Json = False,
) -> None:
    """Answer one question about a transcript."""
    dialogue = read_transcript(transcript)
    with quiet_stdout():
        answer = dqbench.ask(
            model,
            dialogue,
            question,
            options=o.parse_settings(settings),
            checkpoint=checkpoint,
            train=not no_train,
            device=device,
            precision=precision,
            abstain=abstain,
            dataset=dataset,
            data_dir=data_dir,
        )
    emit(as_json, asdict(answer), lambda: stdout().print(answer_in_place(answer, dialogue)))


def check(
    model: Annotated[str | None, typer.Argument(help=o.MODEL_HELP)] = None,
    named: Annotated[str | None, typer.Option("--model", "-m", metavar="M", help="The same, as in eval.")] = None,
    settings: o.Set = None,
    checkpoint: o.Checkpoint = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    as_json: o.Json = False,
) -> None:
    """Test an adapter against the contract. Exits 1 if it fails."""
    if bool(model) == bool(named):
        raise dqbench.UserError("Name one model, as in: dqbench check mine.py:answer")
    with quiet_stdout():
        findings = dqbench.check(
            model or named,
            options=o.parse_settings(settings),
            checkpoint=checkpoint,
            device=device,
            precision=precision,
        )
    passed = not any(finding.problem for finding in findings)
    value = {"ok": passed, "checks": [asdict(finding) for finding in findings]}
    emit(as_json, value, lambda: stdout().print(findings_list(findings)))
    raise typer.Exit(0 if passed else 1)
