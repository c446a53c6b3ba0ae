"""Trustworthy scores for question answering over multi-party dialogue."""

from typing import TYPE_CHECKING, Any

from dqbench import plugins
from dqbench.adapters import Adapter
from dqbench.data import Dataset, load_dataset
from dqbench.dialogue import Answer, Dialogue, Example, Knowledge, Prediction, Query, Utterance
from dqbench.errors import AdapterError, UserError
from dqbench.processes import all_processes
from dqbench.reports.display import show
from dqbench.reports.experiment import ExperimentResult, run_experiment
from dqbench.reports.report import report
from dqbench.runs.audit import audit
from dqbench.runs.comparison import Comparison, compare
from dqbench.runs.evaluation import evaluate
from dqbench.runs.predictions import score
from dqbench.runs.robustness import AttackResult, attack
from dqbench.runs.store import Run, load_run
from dqbench.runs.trials import ask, check

if TYPE_CHECKING:
    from dqbench.models.training.job import train

__all__ = [
    "Adapter",
    "AdapterError",
    "Answer",
    "AttackResult",
    "Comparison",
    "Dataset",
    "Dialogue",
    "Example",
    "ExperimentResult",
    "Knowledge",
    "Prediction",
    "Query",
    "Run",
    "UserError",
    "Utterance",
    "all_processes",
    "ask",
    "attack",
    "audit",
    "check",
    "compare",
    "evaluate",
    "load_dataset",
    "load_run",
    "report",
    "run_experiment",
    "score",
    "show",
    "train",
]


def __getattr__(name: str) -> Any:
    """`train` is imported on demand, since it brings torch."""
    if name == "train":
        return plugins.imported("dqbench.models.training.job:train")
    raise AttributeError(f"module 'dqbench' has no attribute {name!r}")
