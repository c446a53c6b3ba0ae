"""Evaluate, score, attack and compare, and keep the runs on disk. reference/ holds the `ref:` runs."""
