"""Which runs may be compared, and which are one system under several seeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dqbench.errors import UserError
from dqbench.runs.store import Run
from dqbench.scoring.statistics import Floats

_ATTACK_SEED = re.compile(r",?seed=(\d+)")
_DISTRACTOR_DEFAULTS = re.compile(r"style=|,(?:types=who\+what|position=random|count=1)(?=[,)])")
# What an adapter reports that may vary between the seeds of one system.
_INCIDENTAL = ("seed", "hardware", "precision_speeds", "trained_on", "training")


@dataclass
class System:
    name: str
    runs: list[Run]

    def scores(self, metric: str, ids: Sequence[str]) -> Floats:
        """[seeds, questions]."""
        by_id = [{row.id: row.scores[metric] for row in run.rows} for run in self.runs]
        return np.array([[scores[key] for key in ids] for scores in by_id])

    def summary(self, metric: str) -> dict[str, Any]:
        values = [run.metrics[metric] for run in self.runs]
        return {
            "name": self.name,
            "seeds": len(values),
            "mean": float(np.mean(values)),
            "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "runs": [str(run.path) for run in self.runs],
        }


def group_systems(runs: Sequence[Run]) -> list[System]:
    """A run joins the first system that it differs from in nothing but its seed."""
    systems: list[System] = []
    for run in runs:
        for system in systems:
            if _recipe(system.runs[0]) == _recipe(run) and _seeds(run) not in map(_seeds, system.runs):
                system.runs.append(run)
                break
        else:
            attack = run.record["data"]["attack"]
            systems.append(System(f"{run.name} under {unseeded(attack)}" if attack else run.name, [run]))
    names = [system.name for system in systems]
    for number, system in enumerate(systems, 1):
        if names.count(system.name) > 1:
            system.name += f" #{number}"
    return systems


def unseeded(attack: str) -> str:
    """An attack's label without its seed, or the distractor's defaults."""
    short = _ATTACK_SEED.sub("", attack).removesuffix("()")
    return _DISTRACTOR_DEFAULTS.sub("", short) if "distractor(" in short else short


def require_comparable(runs: Sequence[Run]) -> None:
    first = runs[0]
    for run in runs[1:]:
        if difference := _difference(first, run):
            raise UserError(f"{first.path} and {run.path} cannot be compared: {difference}")


def _difference(a: Run, b: Run) -> str | None:
    for key, words in (("protocol", "protocols"), ("metric_version", "metric versions")):
        if a.record[key] != b.record[key]:
            return (
                f"their {words} differ ({a.record[key]} and {b.record[key]}). "
                "Score the predictions.jsonl of one again, with dqbench score."
            )
    if a.record["data"]["fingerprint"] == b.record["data"]["fingerprint"]:
        return None
    ours, theirs = ({e.id: e for e in run.dataset.examples} for run in (a, b))
    if strays := sorted(ours.keys() ^ theirs.keys()):
        x, y = (f"{r.n:,} of {r.record['data']['name']} {r.record['data']['split']}" for r in (a, b))
        return (
            f"they have different questions ({x}, and {y}; {strays[0]!r} is in only one). "
            "Use the same --dataset, --split and --limit."
        )
    for key, example in ours.items():
        if example.question != theirs[key].question:
            return f"question {key!r} is worded differently. Use one file; attack rename pairs its own runs."
        if sorted(x.text for x in example.answers) != sorted(x.text for x in theirs[key].answers):
            return f"the gold answers of {key!r} differ. Use one file; attack rename pairs its own runs."
    return "their data fingerprints differ."


def _recipe(run: Run) -> Any:
    model, data = run.record["model"], run.record["data"]
    return (
        model["name"],
        model.get("label"),
        {key: value for key, value in model["options"].items() if key != "seed"},
        {key: value for key, value in model["details"].items() if key not in _INCIDENTAL},
        model["details"].get("training", {}).get("dataset"),
        data["content_fingerprint"] if data["attack"] == "exported" else unseeded(data["attack"] or ""),
        model["details"].get("training", {}).get("knowledge"),
        data.get("knowledge"),
        _seeds(run)[0] is None,
    )


def _seeds(run: Run) -> tuple[Any, list[str]]:
    """The model's seed, and the attack's."""
    model = run.record["model"]
    seed = model["options"].get("seed", model["details"].get("seed"))
    return seed, _ATTACK_SEED.findall(run.record["data"]["attack"] or "")
