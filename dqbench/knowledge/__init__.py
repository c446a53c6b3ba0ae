"""Coreference, relations and discourse links for a dialogue: gold, predicted, or from a file."""

from dqbench.knowledge.choice import KnowledgeChoice

__all__ = ["KnowledgeChoice"]
