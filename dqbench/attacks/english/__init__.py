"""The English grammar behind the attacks: statements.py turns a question into a statement, and fillers.py fills it."""
