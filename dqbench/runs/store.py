"""A run on disk: `run.json`, `predictions.jsonl`, and the questions asked in `data.jsonl`."""

import contextlib
import json
import platform
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from dqbench import plugins, processes
from dqbench.data import Dataset, load_dataset
from dqbench.data.records import read_json
from dqbench.errors import UserError
from dqbench.files import PathLike, claimed, digest, slug, write_json, write_json_lines
from dqbench.scoring import METRIC_VERSION, Row, summarize

FORMAT = 1
SUMMARY, PREDICTIONS, DATA = "run.json", "predictions.jsonl", "data.jsonl"
_PART = ".predictions-part-"
_LIBRARIES = ("dialogue-qa-bench", "numpy", "scipy", "tokenizers", "torch", "transformers")


class Displayed:
    """A result that a notebook shows as the command line's tables."""

    def _ipython_display_(self) -> None:
        plugins.imported("dqbench:show")(self)


@dataclass(frozen=True, repr=False)
class Run(Displayed):
    """A finished run. `record` is the content of its `run.json`."""

    path: Path
    record: dict[str, Any]

    @property
    def results(self) -> dict[str, Any]:
        return dict(self.record["results"])

    @property
    def n(self) -> int:
        return int(self.results["n"])

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.results["metrics"])

    @property
    def intervals(self) -> dict[str, list[float] | None]:
        return dict(self.results["intervals"])

    @property
    def slices(self) -> dict[str, dict[str, dict[str, Any]]]:
        return dict(self.results["slices"])

    @property
    def signature(self) -> str:
        return str(self.record["signature"])

    @property
    def name(self) -> str:
        """The model's name, with what tells it from others of that name."""
        model = self.record["model"]
        options = {**model["options"], **model["details"].get("changed", {})}
        parts = [preset] if (preset := model["details"].get("preset")) else []
        if model.get("label"):
            return f"{model['label']} ({preset})" if preset else str(model["label"])
        parts += [f"{key}={value}" for key, value in options.items() if key not in ("seed", "preset")]
        if knowledge := self.record["data"].get("knowledge"):
            parts.append(f"knowledge: {' + '.join(knowledge)}")
        return f"{model['name']} ({', '.join(parts)})" if parts else str(model["name"])

    @property
    def whole(self) -> bool:
        """False for a summary that was kept without its predictions and questions."""
        return (self.path / PREDICTIONS).is_file() and (self.path / DATA).is_file()

    @cached_property
    def rows(self) -> list[Row]:
        """Each question's prediction and scores."""
        rows = []
        for line in read_json(self.path / PREDICTIONS):
            try:
                rows.append(Row.from_json(line.fields))
            except (KeyError, TypeError, ValueError):
                raise line.error("this is not a scored prediction. Make the run again.") from None
        if len({row.id for row in rows}) != self.n or len(rows) != self.n:
            raise UserError(f"{self.path / PREDICTIONS} does not hold the run's {self.n} questions. Make it again.")
        return rows

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self.path / DATA, abstain=self.record["data"]["may_abstain"])

    def to_json(self) -> dict[str, Any]:
        about = {key: self.record[key] for key in ("signature", "model", "data", "protocol")}
        return self.results | about | {"run": str(self.path)}

    def __repr__(self) -> str:
        scores = ", ".join(f"{metric.upper()} {value:.1f}" for metric, value in self.metrics.items())
        return f"<Run {self.name}: {scores}; {self.signature}>"


def load_run(run: "PathLike | Run") -> Run:
    """Open a finished run from its folder, or from its `run.json`."""
    if isinstance(run, Run):
        return run
    folder = Path(run).parent if Path(run).name == SUMMARY else Path(run)
    if not (folder / SUMMARY).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{SUMMARY}"))[:3]
        advice = f"Name one inside it: {', '.join(inner)}." if inner else "dqbench eval and score make runs."
        raise UserError(f"{run} is not a run: it has no {SUMMARY}. {advice}")
    record = _read_summary(folder)
    if "results" not in record:
        raise UserError(f"The run in {folder} is not finished. Repeat its command with --out {folder}.")
    return Run(folder, record)


def describe(model: dict[str, Any], data: Dataset, protocol: str) -> dict[str, Any]:
    """The part of `run.json` that is known before any question is asked."""
    signature = (
        f"dqbench:{METRIC_VERSION}|data:{slug(data.name)}@{data.fingerprint[:8]}|split:{data.split}"
        f"|n:{len(data)}|protocol:{protocol}|attack:{data.attack or 'none'}"
    )
    if data.knowledge:
        signature += f"|knowledge:{'+'.join(data.knowledge).replace(' ', '-')}"
    keys = ("name", "split", "note", "attack", "knowledge", "may_abstain", "fingerprint", "content_fingerprint")
    record = {
        "format": FORMAT,
        "signature": signature,
        "model": model,
        "data": {key: getattr(data, key) for key in keys},
        "protocol": protocol,
        "metric_version": METRIC_VERSION,
        "versions": {"python": platform.python_version(), **_versions()},
    }
    return dict(json.loads(json.dumps(record, default=str)))


def run_folder(out: PathLike | None, *names: str) -> Path:
    return Path(out).expanduser().absolute() if out else processes.on_first(lambda: new_folder(*names))


def new_folder(*names: str) -> Path:
    """A fresh folder under ./runs."""
    stem = "-".join([*map(slug, names), time.strftime("%Y%m%d-%H%M%S")])
    for attempt in count(1):
        folder = Path("runs") / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise UserError(f"Cannot create {folder}: {error.strerror}. Choose a place with --out.") from None
    return folder.absolute()


class RunWriter:
    """Saves answers as they come. `saved` holds those that an earlier try of the same run left.

    Every process after the first appends to a part file of its own, which is merged on resuming or finishing.
    """

    def __init__(self, folder: Path, record: dict[str, Any], data: Dataset, overwrite: bool) -> None:
        self.folder, self.record, self.data = folder, record, data
        # A process that outlives its command goes on writing, so a part's name says which run it is of.
        self._part = f"{_PART}{digest([record['model']['identity'], record['signature'], record['data']])}"
        self._log = folder / (f"{self._part}-{processes.rank()}.jsonl" if processes.rank() else PREDICTIONS)
        self.finished, self.saved = processes.on_first(lambda: self._open(overwrite))

    def _open(self, overwrite: bool) -> tuple[Run | None, dict[str, Row]]:
        folder, saved = self.folder, {}
        if (folder / SUMMARY).exists() and not overwrite:
            earlier = _read_summary(folder)
            _require_same_run(folder, earlier, self.record)
            if "results" in earlier:
                return Run(folder, earlier), {}
            logs = [folder / PREDICTIONS, *folder.glob(f"{self._part}-*")]
            saved = {row.id: row for log in logs for row in _whole_rows(log)}
        elif not overwrite and (taken := [n for n in (PREDICTIONS, DATA) if (folder / n).exists()]):
            raise UserError(f"{folder} already has a {taken[0]}. Choose another --out, or pass --overwrite.")
        else:
            # In this order, a kill never leaves the old answers under the new summary.
            self._drop_parts()
            if overwrite and (folder / SUMMARY).exists():
                (folder / PREDICTIONS).unlink(missing_ok=True)
            write_json(folder / SUMMARY, self.record)
        self._rewrite(list(saved.values()))
        return None, saved

    def add(self, rows: Sequence[Row]) -> None:
        try:
            with self._log.open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(row.to_json()) + "\n" for row in rows)
        except OSError as error:
            raise UserError(f"Cannot write {self._log}: {error.strerror}.") from error
        self.saved.update((row.id, row) for row in rows)

    def finish(self, counts: dict[str, int] | None = None) -> Run:
        """`counts` are the adapter's own, for the questions that this process asked."""
        for saved in processes.gather(self.saved):
            self.saved.update(saved)
        totals = processes.totals(counts or {})
        return processes.on_first(lambda: self._close(totals))

    def _close(self, counts: dict[str, int]) -> Run:
        rows = [self.saved[example.id] for example in self.data.examples]
        self._rewrite(rows)
        self.data.save(self.folder / DATA)
        record = self.record | {"results": summarize(rows) | ({"counts": counts} if counts else {})}
        write_json(self.folder / SUMMARY, record)
        return Run(self.folder, record)

    def _rewrite(self, rows: Sequence[Row]) -> None:
        write_json_lines(self.folder / PREDICTIONS, (row.to_json() for row in rows))
        self._drop_parts()

    def _drop_parts(self) -> None:
        for part in self.folder.glob(f"{_PART}*.jsonl"):
            part.unlink()


@contextlib.contextmanager
def writing(out: PathLike | None, record: dict[str, Any], data: Dataset, overwrite: bool) -> Iterator[RunWriter]:
    folder = run_folder(out, record["model"]["name"], data.name)
    with processes.held_by_first(claimed(folder)):
        yield RunWriter(folder, record, data, overwrite)


def _read_summary(folder: Path) -> dict[str, Any]:
    summary = read_json(folder / SUMMARY)[0]
    if summary.get("format", int) > FORMAT:
        raise summary.error(f"this run has format {summary.raw('format')}, newer than {FORMAT}. Update dqbench.")
    for key in ("signature", "model", "data", "protocol", "metric_version"):
        if key not in summary.fields:
            raise summary.error(f"{key!r} is missing, so the run is damaged. Make it again.")
    return summary.fields


def _require_same_run(folder: Path, earlier: dict[str, Any], record: dict[str, Any]) -> None:
    if record["model"]["identity"] is None:
        cause = "a run already, and this adapter has no `fingerprint` to show that it is the same model"
    elif earlier["model"].get("identity") != record["model"]["identity"]:
        cause = f"a run of another model, or of other options, code or weights ({earlier['model']['name']})"
    elif earlier["signature"] != record["signature"]:
        cause = f"a run on other questions or under another protocol ({earlier['signature']})"
    elif earlier["data"].get("content_fingerprint") != record["data"]["content_fingerprint"]:
        cause = "a run on other dialogues, or with another --abstain"
    else:
        return
    raise UserError(f"{folder} holds {cause}. Choose another --out, or pass --overwrite.")


def _whole_rows(path: Path) -> Iterator[Row]:
    """A kill can tear a line. Its question is asked again."""
    for line in path.read_bytes().split(b"\n") if path.exists() else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            yield Row.from_json(json.loads(line))


def _versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
