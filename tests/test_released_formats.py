"""Files that a release wrote. Every later release must open them, so never regenerate one: add a folder."""

from dataclasses import replace
from pathlib import Path

import pytest

import dqbench

RUNS = sorted((Path(__file__).parent / "fixtures").glob("format-*/*-run"))


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_run_opens_and_its_checkpoint_gives_the_same_answers(folder):
    stored, model = dqbench.load_run(folder), folder.name.removesuffix("-run")
    assert len(stored.rows) == len(stored.dataset) == stored.n
    assert stored.signature in dqbench.report(stored, format="csv")
    checkpoint = folder.with_name(f"{model}-checkpoint")
    again = dqbench.evaluate(model, stored.dataset, checkpoint=checkpoint, device="cpu", precision="fp32")
    assert again.metrics == stored.metrics
    for old, new in zip(stored.rows, again.rows, strict=True):
        probability = pytest.approx(old.prediction.no_answer_probability, rel=1e-3)
        assert replace(new.prediction, confidence=old.prediction.confidence) == replace(
            old.prediction, no_answer_probability=probability
        )
