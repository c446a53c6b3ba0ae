"""A language model that helps the harness, as a judge or a writer. Its replies are kept, so none is bought twice."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dqbench.adapters.contract import Model
from dqbench.adapters.llm.prompt import Prompted
from dqbench.adapters.llm.replies import without_reasoning
from dqbench.adapters.lookup import load
from dqbench.adapters.spec import ModelSpec, Purpose
from dqbench.console import progress
from dqbench.dialogue import Prediction
from dqbench.errors import UserError
from dqbench.files import cache_dir, digest


@dataclass
class Helper:
    """`role` is its flag's name."""

    role: str
    name: str
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not self.name.lower().startswith(("openai:", "chat:")):
            raise UserError(f"--{self.role} must be a language model, as openai:NAME or chat:NAME, not {self.name!r}.")

    @cached_property
    def model(self) -> Model:
        return load(ModelSpec(self.name, self.options), Purpose())

    def replies(self, prompts: Sequence[str]) -> list[str | None]:
        """Each reply without its reasoning, or None where there was no usable one."""
        path = cache_dir() / "replies" / f"{self.model.identity}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        kept: dict[str, str | None] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError):  # A kill can tear a line.
                kept.update(json.loads(line))
        missing = [prompt for prompt in dict.fromkeys(prompts) if digest(prompt) not in kept]
        adapter, before = self.model.adapter, len(kept)
        assert isinstance(adapter, Prompted)
        with progress(f"Asking the {self.role}", len(missing)) as update, path.open("a", encoding="utf-8") as file:

            def keep(index: int, reply: Prediction) -> None:
                entry = {digest(missing[index]): None if reply.problem else without_reasoning(reply.raw or "").strip()}
                kept.update(entry)
                print(f"\n{json.dumps(entry)}", end="", file=file, flush=True)
                update(len(kept) - before, "")

            adapter.complete(missing, keep, [[index] for index in range(len(missing))])
        return [kept[digest(prompt)] for prompt in prompts]
