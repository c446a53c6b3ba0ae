"""The numbers of an attack: Table 5 of Liu et al., with the control, the tests and examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dqbench.attacks import Attacked
from dqbench.dialogue import Example
from dqbench.runs.store import Run
from dqbench.scoring import METRICS, Row, means
from dqbench.scoring.paired import paired_test
from dqbench.scoring.summary import grouped

_EXAMPLES = 3
Answers = Mapping[str, Mapping[str, Row]]
"""Condition ("clean", "attack", "control") to question id to row."""


def coverage(attacked: Attacked) -> dict[str, Any]:
    return {
        "n": len(attacked.data),
        "attacked": len(attacked.changed),
        "eligible": attacked.eligible,
        "coverage": 100 * len(attacked.changed) / attacked.eligible,
        "skipped": attacked.skipped,
        "name": attacked.data.attack,
    }


def summarize_attack(attacked: Attacked, runs: Mapping[str, Run]) -> dict[str, Any]:
    answers = {name: {row.id: row for row in run.rows} for name, run in runs.items()}
    changed = [example for example in attacked.data.examples if example.id in attacked.changed]
    ids = [example.id for example in changed]
    pairs = {"attack": ("clean", "attack"), "control": ("clean", "control"), "attack_vs_control": ("control", "attack")}
    return coverage(attacked) | {
        **_conditions(answers, list(answers["clean"])),
        "subset": {"n": len(ids), **_conditions(answers, ids)},
        "question_type": {
            kind: {
                "n": len(rows),
                "attacked": sum(row.id in attacked.changed for row in rows),
                **_conditions(answers, [row.id for row in rows]),
            }
            for kind, rows in grouped(runs["clean"].rows)["question_type"].items()
        },
        "tests": {key: _test(answers[a], answers[b], ids) for key, (a, b) in pairs.items() if {a, b} <= set(runs)},
        "from_distractor": _from_inserted(changed, answers["attack"]),
        "examples": _examples(changed, answers),
        "signature": runs["attack"].signature,
        "model": runs["clean"].record["model"],
        "runs": {name: str(run.path) for name, run in runs.items()},
    }


def _conditions(answers: Answers, ids: Sequence[str]) -> dict[str, Any]:
    scores = {name: means([rows[key] for key in ids]) for name, rows in answers.items()}
    difference = {metric: scores["attack"][metric] - scores["clean"][metric] for metric in METRICS}
    return {"control": None} | scores | {"difference": difference}


def _test(a: Mapping[str, Row], b: Mapping[str, Row], ids: Sequence[str]) -> dict[str, Any]:
    before, after = (np.array([[rows[key].scores["f1"] for key in ids]]) for rows in (a, b))
    return {"metric": "f1", **paired_test(before, after, [a[key].dialogue for key in ids])}


def _from_inserted(changed: Sequence[Example], rows: Mapping[str, Row]) -> float | None:
    """The share of attacked questions that were answered from an added utterance."""
    if not any(example.inserted for example in changed):
        return None
    return 100 * sum(rows[example.id].prediction.utterance in example.inserted for example in changed) / len(changed)


def _examples(changed: Sequence[Example], answers: Answers) -> list[dict[str, Any]]:
    """The questions that lost most, from different dialogues."""
    clean, attack = answers["clean"], answers["attack"]
    worst: dict[str, Example] = {}
    for example in sorted(changed, key=lambda e: attack[e.id].scores["f1"] - clean[e.id].scores["f1"]):
        worst.setdefault(example.cluster, example)
    return [
        {
            "id": example.id,
            "question": example.question,
            "gold": [answer.text for answer in example.answers],
            "inserted": [str(example.dialogue.utterances[index]) for index in example.inserted],
            "clean": clean[example.id].prediction.text,
            "attack": attack[example.id].prediction.text,
        }
        for example in list(worst.values())[:_EXAMPLES]
    ]
