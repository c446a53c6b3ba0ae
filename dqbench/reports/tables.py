"""Lay lines out as the two papers do, in a form that both Markdown and LaTeX can print."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from dqbench.reports.lines import ATTACKED, MAIN, ROBUSTNESS, SLICES, Line, Score
from dqbench.scoring import METRICS

# More figures than this do not fit across a page, so the table is continued in another.
_MOST_COLUMNS = 12
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Label:
    """Text, with the letters of its footnotes."""

    text: str
    marks: str = ""


@dataclass
class Table:
    """`columns` are (heading, subheading) pairs. Each block of rows is set off by a rule."""

    caption: str
    stubs: list[str]
    columns: list[tuple[Label, str]]
    blocks: list[list[tuple[list[Label], list[Score | None]]]]
    notes: list[Label] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    """Where one score goes."""

    block: Hashable
    row: tuple[str, ...]
    heading: str
    subheading: str


def tables_of(lines: Sequence[Line]) -> list[Table]:
    """Zhou et al.'s Table 1, then for each test set Liu et al.'s Table 4, Zhou's Table 3 and Liu's Table 5."""
    tables = list(_main([line for line in lines if line.table == MAIN]))
    for title, own in grouped(lines, lambda line: line.benchmark).items():
        sliced = [line for line in own if line.table == SLICES]
        if types := [line for line in sliced if line.slice == "question_type"]:
            tables += _by_type(title, types)
        if others := [line for line in sliced if line.slice != "question_type"]:
            tables += _by_slice(title, others)
        if attacked := [line for line in own if line.table == ROBUSTNESS]:
            tables += _suite(title, attacked)
            tables += _robustness(title, attacked)
    return tables


def grouped(lines: Iterable[Line], key: Callable[[Line], K]) -> dict[K, list[Line]]:
    groups: dict[K, list[Line]] = {}
    for line in lines:
        groups.setdefault(key(line), []).append(line)
    return groups


def _main(lines: list[Line]) -> Iterator[Table]:
    def place(line: Line, metric: str) -> _Place:
        return _Place(line.paper, (line.model,), line.benchmark, metric.upper())

    lines = sorted(lines, key=lambda line: bool(line.source))
    about = [Label(text) for text in dict.fromkeys(f"{line.model}: {line.about}." for line in lines if line.about)]
    baselines = [
        f"{own[0].model} on {title}"
        for title, own in grouped(lines, lambda line: line.benchmark).items()
        if any(score.p is not None for line in own for score in line.scores.values())
    ]
    test = f"Differs from {', and from '.join(baselines)} (p < 0.05, paired, clustered by dialogue, Holm-corrected)."
    for table in _pivot("Results, in percent.", ["Model"], lines, METRICS, place):
        yield replace(table, notes=[*([Label(test, "†")] if baselines else []), *table.notes, *about])


def _by_type(title: str, lines: list[Line]) -> Iterator[Table]:
    sizes = _sizes(lines)

    def place(line: Line, metric: str) -> _Place:
        return _Place(metric, (metric.upper(), line.model), line.group.capitalize(), f"n = {sizes(line)}")

    return _pivot(f"{title}, by question type.", ["", "Model"], lines, METRICS, place)


def _by_slice(title: str, lines: list[Line]) -> Iterator[Table]:
    sizes = _sizes(lines)

    def place(line: Line, metric: str) -> _Place:
        return _Place(line.slice, (line.slice, line.group, sizes(line)), line.model, metric.upper())

    return _pivot(f"{title}, by slice.", ["Slice", "Group", "n"], lines, ("em", "f1"), place, most=8)


def _robustness(title: str, lines: list[Line]) -> Iterator[Table]:
    def place(line: Line, metric: str) -> _Place:
        row = (line.model, line.attack, line.setting)
        return _Place(row[:2], row, line.group.capitalize(), metric.upper())

    return _with_test_note(_pivot(f"{title}, under attack.", ["Model", "Attack", "Setting"], lines, METRICS, place))


def _suite(title: str, lines: list[Line]) -> Iterator[Table]:
    """A row for each attack, where there are several."""

    def place(line: Line, metric: str) -> _Place:
        heading = {"difference": "change"}.get(line.setting, line.setting)
        return _Place(line.expected, (line.expected, line.attack, f"{line.n:,}"), line.model, heading)

    lines = [line for line in lines if line.group == ATTACKED and line.setting != "control"]
    if len({line.attack for line in lines}) > 1:
        caption = f"{title}: F1 on the attacked questions. A fall under a removal shows what a model relies on."
        yield from _with_test_note(_pivot(caption, ["Should", "Attack", "n"], lines, ["f1"], place))


def _with_test_note(tables: Iterable[Table]) -> Iterator[Table]:
    test = Label(
        "The change in F1 has p < 0.05 for every seed (paired, clustered, Holm-corrected over the attacks).", "†"
    )
    for table in tables:
        marked = any(s and s.significant for block in table.blocks for _, scores in block for s in scores)
        yield replace(table, notes=[test, *table.notes]) if marked else table


def _sizes(lines: list[Line]) -> Callable[[Line], str]:
    """A group's size is ours, for a quoted line too."""
    sizes = {(line.slice, line.group): f"{line.n:,}" for line in lines if line.n}
    return lambda line: sizes.get((line.slice, line.group), "–")


def _pivot(
    caption: str,
    stubs: list[str],
    lines: list[Line],
    metrics: Sequence[str],
    place: Callable[[Line, str], _Place],
    most: int = _MOST_COLUMNS,
) -> Iterator[Table]:
    cells = [(place(line, m), line, line.scores[m]) for line in lines for m in metrics if m in line.scores]
    widths: dict[str, set[str]] = {}
    for at, _, _ in cells:
        widths.setdefault(at.heading, set()).add(at.subheading)
    headings, step = list(widths), max(1, most // max(map(len, widths.values())))
    for start in range(0, len(headings), step):
        part = [cell for cell in cells if cell[0].heading in headings[start : start + step]]
        yield _table(f"{caption} Continued." if start else caption, stubs, part)


def _table(caption: str, stubs: list[str], cells: list[tuple[_Place, Line, Score]]) -> Table:
    lines = [line for _, line, _ in cells]
    letters = {note: _letter(k) for k, note in enumerate(dict.fromkeys(n for line in lines for n in line.notes))}
    marks = {
        model: ",".join(letter for note, letter in letters.items() if any(note in line.notes for line in own))
        for model, own in grouped(lines, lambda line: line.model).items()
    }
    columns = list(dict.fromkeys((at.heading, at.subheading) for at, _, _ in cells))
    order = list(dict.fromkeys(heading for heading, _ in columns))
    columns.sort(key=lambda column: order.index(column[0]))
    grid: dict[Hashable, dict[tuple[str, ...], dict[tuple[str, str], Score]]] = {}
    for at, _, score in cells:
        grid.setdefault(at.block, {}).setdefault(at.row, {})[at.heading, at.subheading] = score
    blocks = []
    for rows in grid.values():
        block, above = [], None
        for row, scores in rows.items():
            # What the row above already says is not repeated.
            same = next((k for k in range(len(row)) if not above or above[k] != row[k]), 0)
            labels = [Label("")] * same + [Label(text, marks.get(text, "")) for text in row[same:]]
            block.append((labels, [scores.get(column) for column in columns]))
            above = row
        blocks.append(block)
    if any(score.best for _, _, score in cells):
        caption += " Bold marks the best measured figure."
    if any(score.sd is not None for _, _, score in cells):
        caption += " ± is the standard deviation over seeds."
    return Table(
        caption,
        stubs,
        [(Label(heading, marks.get(heading, "")), subheading) for heading, subheading in columns],
        blocks,
        [Label(note, letter) for note, letter in letters.items()],
        list(dict.fromkeys(line.signature for line in lines if line.signature)),
    )


def _letter(number: int) -> str:
    return chr(ord("a") + number % 26) * (number // 26 + 1)
