"""Which checkpoint `--model limn` means, and training one when there is none."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from dqbench import plugins
from dqbench.adapters.cached import cached_checkpoints
from dqbench.adapters.lookup import REFERENCE, ModelRequest
from dqbench.console import notice
from dqbench.data.catalog import SPLITS
from dqbench.errors import UserError, choose
from dqbench.models.checkpoint import Checkpoint, open_checkpoint
from dqbench.models.trained import NEVER, CheckpointReader
from dqbench.models.training.job import train
from dqbench.models.training.settings import PRESETS, check_settings
from dqbench.spans.runtime import choose_runtime

_DECODING = ("threshold", "max_answer_tokens", "batch_tokens")


def load_reference(name: str, request: ModelRequest) -> CheckpointReader:
    """Of the options, `_DECODING` apply at once. The others, `preset` and `seed` too, choose the checkpoint."""
    runtime = choose_runtime(request.device, request.precision)
    wanted = dict(request.options)
    decoding = {key: wanted.pop(key) for key in _DECODING if key in wanted}
    which: dict[str, Any] = {key: wanted.pop(key) for key in ("preset", "seed") if key in wanted}
    if "preset" in which:
        which["preset"] = choose("preset", which["preset"], PRESETS)
    wanted = check_settings(name, plugins.imported(REFERENCE[name]), wanted)
    if "backend" in wanted:  # One checkpoint runs on either.
        decoding["backend"] = wanted.pop("backend")
    if request.checkpoint:
        checkpoint = open_checkpoint(Path(request.checkpoint).expanduser(), name)
        if differing := _differences(checkpoint.record, wanted | which):
            raise UserError(f"{checkpoint.path} was trained with another {differing[0]}. Leave that --set out.")
    else:
        checkpoint = _cached_or_trained(name, request, which, wanted)
    reader = CheckpointReader(checkpoint, runtime, **decoding)
    if reader.threshold == NEVER and request.dataset in ("molweni", "squad2"):
        notice("This checkpoint never abstains: its dev set gave it no reason to. --set threshold=0.5 changes that.")
    return reader


def _cached_or_trained(name: str, request: ModelRequest, which: dict[str, Any], wanted: dict[str, Any]) -> Checkpoint:
    # A file that is being scored is never trained on.
    dataset = request.dataset if request.dataset in SPLITS else "friendsqa"
    ablations = {field.name for field in fields(plugins.imported(REFERENCE[name]).Options)} | {"augment"}
    ablations -= {*wanted, "backend"}
    found = [
        (path, record)
        for path, record in cached_checkpoints(name)
        if record["dataset"] == dataset
        and not _differences(record, wanted | which)
        and ablations.isdisjoint(record["changed"])
    ]
    if found:
        rank = list(PRESETS)
        path, _ = min(found, key=lambda f: (-rank.index(f[1]["preset"]), len(f[1]["changed"]), f[1]["seed"]))
        notice(f"Using the checkpoint {path}")
        return open_checkpoint(path, name)
    flags = [f"--{key} {value}" for key, value in which.items()] + [f"--set {k}={v}" for k, v in wanted.items()]
    command = " ".join([f"dqbench train --model {name} --dataset {dataset}", *flags])
    if not request.train:
        raise UserError(f"There is no checkpoint of {name} for {dataset}. Give --checkpoint, or run: {command}")
    notice(f"There is no checkpoint of {name} for {dataset} yet, so one is trained now and kept.")
    place: dict[str, Any] = {"device": request.device, "precision": request.precision, "data_dir": request.data_dir}
    # Knowledge for a file that is being scored says nothing of the training set.
    knowledge = request.knowledge if dataset == request.dataset else None
    return train(name, dataset, options=wanted, knowledge=knowledge, **which, **place)


def _differences(record: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    actual = {**record, **record["settings"], **record["options"]}
    return [key for key, value in wanted.items() if actual.get(key) != value]
