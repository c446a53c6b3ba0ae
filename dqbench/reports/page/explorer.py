"""The explorer's data. An utterance is stored once, however many attacked copies of its dialogue there are."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from dqbench.dialogue import Answer, Example, Prediction
from dqbench.reports.study import Benchmark
from dqbench.runs.store import Run
from dqbench.scoring import Row
from dqbench.text import normalize


class _Pool(dict[Hashable, int]):
    """Numbers its keys in the order of first use."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


def explorer_data(benchmarks: Sequence[Benchmark], models: list[str]) -> dict[str, Any]:
    turns, dialogues, groups = _Pool(), _Pool(), _Pool()

    def question(example: Example, rows: list[Row]) -> dict[str, Any]:
        replies = {normalize(row.prediction.text) if not row.prediction.problem else None for row in rows}
        return {
            "id": example.id,
            "text": example.question,
            "dialogue": dialogues[tuple(turns[u.speakers, u.text] for u in example.dialogue.utterances)],
            "added": example.inserted,
            "groups": [groups[pair] for pair in rows[0].slices.items()],
            "gold": [_span(answer) for answer in example.answers],
            "answers": [_answer(row) for row in rows],
            "split": int(len(replies) > 1),
        }

    views = []
    for title, runs in (view for benchmark in benchmarks for view in _views(benchmark)):
        rows = [{row.id: row for row in run.rows} for run in runs.values()]
        examples = next(iter(runs.values())).dataset.examples
        # Where an attack added utterances, the questions that it left alone are those of the clean view.
        shown = [example for example in examples if example.inserted] or examples
        questions = [question(example, [by_id[example.id] for by_id in rows]) for example in shown]
        views.append({"title": title, "models": [models.index(name) for name in runs], "questions": questions})
    return {"models": models, "views": views, "turns": [*turns], "dialogues": [*dialogues], "groups": [*groups]}


def _views(benchmark: Benchmark) -> Iterator[tuple[str, dict[str, Run]]]:
    """The clean questions, then each attacked set. A system is shown by its first seed."""
    if clean := {system.name: system.runs[0] for system in benchmark.systems if system.runs[0].whole}:
        yield benchmark.title, clean
    views: dict[tuple[str, str | None], dict[str, Run]] = {}
    for model, by_name in benchmark.attacks.items():
        for attack, *_ in by_name.values():
            if attack.clean.whole and (run := attack.runs.get("attack")) and run.whole:
                whose = f", for {model}" if attack.info["worst_of"] > 1 else ""  # Each gets its own distractors.
                views.setdefault((f"{attack.results['name']}{whose}", attack.info["content"]), {})[model] = run
    yield from ((f"{benchmark.title} under {name}", runs) for (name, _), runs in views.items())


def _span(span: Answer | Prediction) -> list[Any]:
    """[text, utterance, start, in a name]."""
    return [span.text, span.utterance, span.start, int(span.speaker)]


def _answer(row: Row) -> list[Any]:
    """A span, then: exact, F1, and where there is one the problem and the raw reply."""
    prediction = row.prediction
    raw = prediction.raw if prediction.raw != prediction.text else None
    more = [prediction.problem, raw and raw[-400:]] if prediction.problem or raw else []
    return [*_span(prediction), int(row.scores["em"] > 0), round(row.scores["f1"]), *more]
