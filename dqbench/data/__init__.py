"""Readers for every format, downloads, the audit and the built-in sample."""

from dqbench.data.catalog import load_dataset
from dqbench.data.dataset import Dataset

__all__ = ["Dataset", "load_dataset"]
