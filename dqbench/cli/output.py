"""Standard output carries the result and nothing else."""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any


def quiet_stdout() -> AbstractContextManager[Any]:
    """Send what an adapter or a library prints to standard error."""
    return redirect_stdout(sys.stderr)


def emit(as_json: bool, value: Any, display: Callable[[], None]) -> None:
    if as_json:
        print(json.dumps(value, allow_nan=False, default=str))
    else:
        display()
