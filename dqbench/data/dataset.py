"""A split of a data set, in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dqbench.data import native
from dqbench.data.build import Remarks
from dqbench.dialogue import Dialogue, Example, Query
from dqbench.errors import at_least
from dqbench.files import PathLike, digest, write_json_lines


@dataclass(frozen=True, repr=False)
class Dataset:
    """`note` is printed with every result. `knowledge` names what is attached, and `origin` the file that was read."""

    name: str
    split: str
    examples: tuple[Example, ...]
    may_abstain: bool = False
    note: str = ""
    attack: str | None = None
    knowledge: tuple[str, ...] = ()
    origin: str = ""
    remarks: Remarks = field(default_factory=Remarks)

    def __len__(self) -> int:
        return len(self.examples)

    def __repr__(self) -> str:
        return f"<Dataset {self.name} {self.split}: {len(self):,} questions>"

    @property
    def queries(self) -> list[Query]:
        return [example.query for example in self.examples]

    @property
    def dialogues(self) -> list[Dialogue]:
        return list({example.dialogue.id: example.dialogue for example in self.examples}.values())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the questions and gold answers. Runs compare when it agrees."""
        return digest(sorted((e.id, e.question, sorted(a.text for a in e.answers)) for e in self.examples))

    @cached_property
    def content_fingerprint(self) -> str:
        """A digest of everything, dialogues included. Saved answers are reused only when it agrees."""
        return digest([self.may_abstain, *map(digest, native.lines(self.examples))])

    def with_examples(self, examples: Iterable[Example]) -> "Dataset":
        return replace(self, examples=tuple(examples))

    def head(self, limit: int | None) -> "Dataset":
        """The first `limit` questions, labelled as a part of the split."""
        at_least("--limit", limit, 1)
        if limit is None or limit >= len(self):
            return self
        note = f"{self.note}; only the first {limit:,} of {len(self):,} questions".removeprefix("; ")
        return replace(self, examples=self.examples[:limit], note=note)

    def save(self, path: PathLike) -> None:
        """Write the split in our JSON Lines format."""
        write_json_lines(Path(path), native.lines(self.examples))
