"""The HTML report: one file that holds its style, its script and its data."""

from collections.abc import Sequence
from importlib.resources import files
from operator import attrgetter

import jinja2
from markupsafe import Markup

from dqbench.reports import widgets
from dqbench.reports.lines import Line
from dqbench.reports.page.explorer import explorer_data
from dqbench.reports.study import Benchmark
from dqbench.reports.tables import grouped
from dqbench.scoring import METRICS


def html(benchmarks: Sequence[Benchmark], lines: Sequence[Line]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "figure": widgets.figure,
        "interval": widgets.interval,
        "p_value": widgets.p_value,
        # Unlike Jinja's groupby, this keeps the order.
        "by": lambda own, name: grouped(own, attrgetter(name)).items(),
    }
    models = list(dict.fromkeys(line.model for line in lines if not line.source))
    return environment.from_string(_asset("report.html")).render(
        benchmarks=benchmarks,
        lines=lines,
        models=models,
        metrics=METRICS,
        explorer=explorer_data(benchmarks, models),
        style=Markup(_asset("style.css")),
        script=Markup(_asset("explorer.js")),
    )


def _asset(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")
