"""report."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dqbench
from dqbench.cli import options as o
from dqbench.cli.output import emit


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs, ref:NAME, attacks, or folders; the baseline first.")],
    form: Annotated[
        str | None, Option("--format", help="html, markdown, latex or csv. Default: by --out, else html.")
    ] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: report.html, or standard output.")] = None,
    published: Annotated[bool, Option("--published", help="Add the papers' figures, marked as quoted.")] = False,
    quote: Annotated[str | None, Option(metavar="TABLE", help='Add one more, as "Liu et al. (2020), Table 7".')] = None,
    fragment: Annotated[bool, Option("--fragment", help="LaTeX tables alone, for \\input.")] = False,
    tables: Annotated[
        list[str] | None, Option(help="main, types, slices, errors, calibration, suite or robustness. Default: all.")
    ] = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", "--metrics", help="The tables' metrics. Default: all.")
    ] = None,
    caption: Annotated[str | None, Option(help="The first table's caption.")] = None,
    label: Annotated[str | None, Option(help="The first table's LaTeX label.")] = None,
    figures: Annotated[Path | None, Option(metavar="DIR", help="Draw figures here, each with its CSV.")] = None,
    figure_format: Annotated[str, Option(help="pdf, svg or png.")] = "pdf",
    data_dir: o.DataDir = None,
    as_json: o.Json = False,
) -> None:
    """Write a page to explore, or tables for a paper."""
    from dqbench.reports.display import say
    from dqbench.reports.report import format_of

    form = format_of(form, out)
    out = out or (Path("report.html") if form == "html" else None)
    text = dqbench.report(
        *runs,
        format=form,
        out=out,
        published=published,
        quote=quote,
        fragment=fragment,
        tables=tables or (),
        metrics=metrics or (),
        caption=caption,
        label=label,
        figures=figures,
        figure_format=figure_format,
        data_dir=data_dir,
    )

    def display() -> None:
        if out:
            say(f"Wrote {out}")
        else:
            sys.stdout.write(text)

    emit(
        as_json,
        {"format": form}
        | ({"out": str(out)} if out else {"text": text})
        | ({"figures": str(figures)} if figures else {}),
        display,
    )
