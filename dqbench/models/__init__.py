"""The architectures: one file each, built on base.py from blocks/. catalog.py names them.

Importing this package loads no torch until one of its classes is asked for. Shape letters are in `dqbench.spans`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqbench.models.base import Architecture, Output
    from dqbench.models.bert import Bert, BertOptions

__all__ = ["Architecture", "Bert", "BertOptions", "Output"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dqbench.models import base, bert

    return getattr(bert if name.startswith("Bert") else base, name)
