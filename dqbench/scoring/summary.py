"""From scored questions to the numbers of a result."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from dqbench.scoring import slices
from dqbench.scoring.metrics import METRICS
from dqbench.scoring.rows import Row
from dqbench.scoring.statistics import TOO_FEW, cluster_indexes, clustered
from dqbench.text import normalize


def means(rows: Sequence[Row]) -> dict[str, float]:
    return {metric: fmean([row.scores[metric] for row in rows]) for metric in METRICS}


def grouped(rows: Sequence[Row]) -> dict[str, dict[str, list[Row]]]:
    """Slice name to group to rows, in the order that tables show them."""
    found: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for name, group in row.slices.items():
            found[name][group].append(row)
    return {name: {g: groups[g] for g in slices.ordered(name, groups)} for name, groups in found.items()}


def summarize(rows: Sequence[Row]) -> dict[str, Any]:
    abstained = sum(not row.prediction.text.strip() and not row.prediction.problem for row in rows)
    return {
        "n": len(rows),
        "metrics": means(rows),
        **_uncertainty(rows),
        "slices": {
            name: {g: {"n": len(part), **means(part), **_uncertainty(part)} for g, part in groups.items()}
            for name, groups in grouped(rows).items()
        },
        "consistency": _consistency(rows),
        "answers": {"abstained": abstained, **Counter(flag for row in rows for flag in row.flags)},
        "problems": dict(Counter(row.prediction.problem for row in rows if row.prediction.problem)),
        **_tokens(rows),
    }


def _tokens(rows: Sequence[Row]) -> dict[str, dict[str, int]]:
    prompt = sum(row.prediction.prompt_tokens or 0 for row in rows)
    reply = sum(row.prediction.reply_tokens or 0 for row in rows)
    return {"tokens": {"prompt": prompt, "reply": reply}} if prompt or reply else {}


def _uncertainty(rows: Sequence[Row]) -> dict[str, Any]:
    clusters = cluster_indexes([row.dialogue for row in rows])
    intervals: dict[str, list[float] | None] = dict.fromkeys(METRICS)
    for metric in METRICS:
        if estimate := clustered(np.array([row.scores[metric] for row in rows]), clusters):
            intervals[metric] = [min(100.0, max(0.0, bound)) for bound in estimate.interval]
    reason = {} if intervals["f1"] else {"reason": TOO_FEW}
    return {"dialogues": int(clusters.max()) + 1, "intervals": intervals, **reason}


def _consistency(rows: Sequence[Row]) -> dict[str, float] | None:
    """How alike a question and its paraphrase are answered, in percent of the pairs."""
    by_id = {row.id: row for row in rows}
    pairs = [(by_id[row.paraphrase_of], row) for row in rows if row.paraphrase_of in by_id]
    if not pairs:
        return None
    exact = Counter(bool(a.scores["em"]) + bool(b.scores["em"]) for a, b in pairs)
    same = sum(
        normalize(a.prediction.text) == normalize(b.prediction.text)
        for a, b in pairs
        if not (a.prediction.problem or b.prediction.problem)
    )
    shares = {"same_answer": same, "both_exact": exact[2], "one_exact": exact[1]}
    return {"pairs": len(pairs)} | {key: 100 * count / len(pairs) for key, count in shares.items()}
