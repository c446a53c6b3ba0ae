"""Standard output carries the result and nothing else."""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

import typer

from dqbench import processes
from dqbench.console import notice


def quiet_stdout() -> AbstractContextManager[Any]:
    """Send what an adapter or a library prints to standard error."""
    return redirect_stdout(sys.stderr)


def emit(as_json: bool, value: Any, display: Callable[[], None]) -> None:
    if processes.rank():
        return
    if as_json:
        print(json.dumps(value, allow_nan=False, default=str))
    else:
        display()


def confirmation(yes: bool) -> Callable[[str], bool]:
    """Asks at a terminal, once. Elsewhere the answer is `yes`."""
    answers = [True] if yes else []

    def confirm(message: str) -> bool:
        if any(answers) or sys.stdin.isatty():
            notice(message)
        if not answers:
            answers.append(sys.stdin.isatty() and typer.confirm("Go on?", err=True))
        return answers[0]

    return confirm
