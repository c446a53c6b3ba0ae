"""Trustworthy scores for question answering over multi-party dialogue."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqbench.api import *  # noqa: F403
    from dqbench.training.job import train as train

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        """Nothing is imported before it is used, so that `--help` is quick and only `train` brings torch."""
        if name == "__version__":
            from importlib.metadata import version

            return version("dialogue-qa-bench")
        if name == "train":
            from dqbench.training.job import train

            return train
        if name.isidentifier() and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        from dqbench import api

        if name == "__all__":
            return [*api.__all__, "train"]
        if name in api.__all__:
            return getattr(api, name)
        raise AttributeError(f"module 'dqbench' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
