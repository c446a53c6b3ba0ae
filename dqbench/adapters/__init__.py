"""The contract between a model and the harness, the lookup of names, and the built-in adapters."""

from dqbench.adapters.contract import Adapter, Model
from dqbench.adapters.lookup import ModelRequest, load_model

__all__ = ["Adapter", "Model", "ModelRequest", "load_model"]
