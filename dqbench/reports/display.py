"""Print a result."""

from rich.console import Console

from dqbench.reports.terminal import run_tables
from dqbench.reports.widgets import plain
from dqbench.runs.store import Run


def stdout() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def say(*lines: str) -> None:
    """Print lines unwrapped, so that paths and signatures can be copied."""
    for line in lines:
        stdout().print(plain(line), soft_wrap=True)


def show(result: Run) -> None:
    """Print the tables that the command line prints for this result."""
    stdout().print(run_tables(result))
    say(result.signature, f"Saved in {result.path}")
