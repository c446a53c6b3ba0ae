"""From an architecture and a data set to a checkpoint.

recipe.py has the settings and presets. job.py is one training: it makes lessons.py's windows, runs the stages.py that
come first, and calls loop.py, validation.py and checkpoint.py. reader.py answers with the result, and checks.py
tests an architecture. recipe.py and manifest.py load no torch.
"""
