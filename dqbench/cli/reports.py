"""report."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dqbench
from dqbench.cli import options as o
from dqbench.cli.output import emit
from dqbench.reports.display import say
from dqbench.reports.report import format_of


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs, ref:NAME, attacks, or folders; the baseline first.")],
    form: Annotated[
        str | None, Option("--format", help="html, markdown, latex or csv. Default: by --out, else html.")
    ] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: report.html, or standard output.")] = None,
    published: Annotated[bool, Option("--published", help="Add the papers' figures, marked as quoted.")] = False,
    quote: Annotated[str | None, Option(metavar="TABLE", help='Add one more, as "Liu et al. (2020), Table 7".')] = None,
    fragment: Annotated[bool, Option("--fragment", help="LaTeX tables alone, for \\input.")] = False,
    data_dir: o.DataDir = None,
    as_json: o.Json = False,
) -> None:
    """Write a page to explore, or tables for a paper."""
    form = format_of(form, out)
    out = out or (Path("report.html") if form == "html" else None)
    text = dqbench.report(
        *runs, format=form, out=out, published=published, quote=quote, fragment=fragment, data_dir=data_dir
    )

    def display() -> None:
        if out:
            say(f"Wrote {out}")
        else:
            sys.stdout.write(text)

    emit(as_json, {"format": form} | ({"out": str(out)} if out else {"text": text}), display)
