"""The reference models and their training.

One file per architecture (bert.py, limn.py, graph.py and so on), built from blocks/ on base.py. training/ holds the
settings and the one loop. checkpoint.py stores a model, trained.py makes it an adapter, and selection.py
finds or trains the one that a command asks for. Shape letters are explained in `dqbench.spans`.
"""
