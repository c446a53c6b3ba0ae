"""Trustworthy scores for question answering over multi-party dialogue."""

from dqbench.adapters import Adapter
from dqbench.data import Dataset, load_dataset
from dqbench.data.audit import audit
from dqbench.dialogue import Answer, Dialogue, Example, Knowledge, Prediction, Query, Utterance
from dqbench.errors import AdapterError, UserError
from dqbench.reports.display import show
from dqbench.runs.evaluation import evaluate
from dqbench.runs.predictions import score
from dqbench.runs.store import Run, load_run
from dqbench.runs.trials import ask, check

__all__ = [
    "Adapter",
    "AdapterError",
    "Answer",
    "Dataset",
    "Dialogue",
    "Example",
    "Knowledge",
    "Prediction",
    "Query",
    "Run",
    "UserError",
    "Utterance",
    "ask",
    "audit",
    "check",
    "evaluate",
    "load_dataset",
    "load_run",
    "score",
    "show",
]
