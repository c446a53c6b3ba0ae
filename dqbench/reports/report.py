"""`dqbench report`: runs in, one document out."""

from collections.abc import Iterable
from pathlib import Path

from dqbench.errors import UserError, choose
from dqbench.files import PathLike, write_text
from dqbench.reports import formats
from dqbench.reports.lines import lines_of, published_rows
from dqbench.reports.study import Source, gather
from dqbench.reports.tables import tables_of
from dqbench.runs.robustness import ATTACK_SUMMARY
from dqbench.runs.store import DATA, PREDICTIONS, SUMMARY

FORMATS = ("html", "markdown", "latex", "csv")
_SHORT_NAMES = {"htm": "html", "md": "markdown", "tex": "latex"}


def report(
    *runs: Source | Iterable[Source],
    format: str | None = None,
    out: PathLike | None = None,
    published: bool = False,
    quote: str | None = None,
    fragment: bool = False,
) -> str:
    """The report's text, also written to `out` if that is given. Each model is tested against the first.

    `runs` are runs, attacks, or folders that hold them. `published` adds the papers' main figures, and `quote`
    those of one more table, such as "Zhou et al. (2025), Table 2". LaTeX is a whole document unless `fragment`
    is set.
    """
    format = format_of(format, out)
    if out and Path(out).name in (SUMMARY, PREDICTIONS, DATA, ATTACK_SUMMARY):
        raise UserError(f"{out} is the name of a run's own file. Choose another --out.")
    quote = quote and choose("table to quote", quote, sorted({row["source"] for row in published_rows()}))
    benchmarks = gather(runs)
    lines = lines_of(benchmarks, published=published, quote=quote)
    if format == "html":
        from dqbench.reports.page import html

        text = html(benchmarks, lines)
    elif format == "csv":
        text = formats.csv_text(lines)
    else:
        tables = tables_of(lines)
        text = formats.markdown(tables) if format == "markdown" else formats.latex(tables, fragment=fragment)
    if out:
        write_text(Path(out).expanduser(), [text])
    return text


def format_of(name: str | None, out: PathLike | None) -> str:
    """The format that was named, or else the one that the file's suffix stands for."""
    suffix = Path(out or "").suffix.lower().removeprefix(".")
    wanted = (name or suffix or "html").lower()
    if not name and wanted not in (*FORMATS, *_SHORT_NAMES):
        raise UserError(f"Cannot tell the format from the name {out}. Give --format: {', '.join(FORMATS)}.")
    return choose("format", _SHORT_NAMES.get(wanted, wanted), FORMATS)
