"""Figures for a two-column paper, each beside its data as CSV. matplotlib is imported only to draw."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from dqbench.console import notice
from dqbench.files import not_ours, replacing, slug, write_json
from dqbench.reports.figures.charts import Chart, charts_of
from dqbench.reports.formats import csv_cell
from dqbench.reports.lines import Line
from dqbench.reports.study import Benchmark

FIGURE_FORMATS = ("pdf", "svg", "png")
_DRAWN = ".dqbench-figures.json"
"""The digests of the files that we wrote in a folder. No other is replaced."""


def write_figures(benchmarks: Sequence[Benchmark], lines: Sequence[Line], folder: Path, form: str) -> None:
    files = dict(_files(benchmarks, lines, form))
    ours = json.loads((folder / _DRAWN).read_bytes()) if (folder / _DRAWN).exists() else []
    for name in files:
        path = folder / name
        if path.exists() and not (path.is_file() and _digest(path.read_bytes()) in ours):
            raise not_ours(path)
    write_json(folder / _DRAWN, sorted({*ours, *map(_digest, files.values())}))
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)
    notice(f"Drew {len(files) // 2} figures in {folder}")


def _files(benchmarks: Sequence[Benchmark], lines: Sequence[Line], form: str) -> Iterator[tuple[str, bytes]]:
    from dqbench.reports.figures.drawing import draw

    for benchmark in benchmarks:
        prefix = f"{slug(benchmark.title.replace('/', ' ')).lower()}-" if len(benchmarks) > 1 else ""
        for chart in charts_of(benchmark, [line for line in lines if line.benchmark == benchmark.title]):
            yield f"{prefix}{chart.name}.{form}", draw(chart, form)
            yield f"{prefix}{chart.name}.csv", _csv(chart)


def _csv(chart: Chart) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["system", chart.along, chart.value, "low", "high", "n"])
    for point in chart.points:
        writer.writerow(
            map(csv_cell, [point.system, point.at, point.value, *(point.interval or (None, None)), point.n])
        )
    return buffer.getvalue().encode(errors="backslashreplace")


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
