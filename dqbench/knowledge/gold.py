"""Each data set's gold knowledge, and how much of a split it covers."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqbench.console import notice, warn
from dqbench.data import Dataset
from dqbench.data.catalog import released_knowledge
from dqbench.data.records import Record, read_json
from dqbench.data.sources import KNOWLEDGE_SOURCES, fetch, is_edited
from dqbench.dialogue import Dialogue, Knowledge
from dqbench.errors import UserError
from dqbench.files import PathLike
from dqbench.knowledge import characters, dialogre


def gold_knowledge(data: Dataset, data_dir: PathLike | None) -> dict[str, Knowledge]:
    """By dialogue id. A user's file is its own source of gold."""
    if data.traits.gold_knowledge == "aligned":
        found = _friends(data, data_dir)
    elif data.traits.gold_knowledge == "released":
        found = released_knowledge(data.name, data.split, data_dir)
    else:
        found = {dialogue.id: dialogue.knowledge for dialogue in data.dialogues}
    counts = coverage([replace(d, knowledge=found.get(d.id, Knowledge())) for d in data.dialogues])
    if not any(found.values()):
        raise UserError(f"{data.name} has no gold knowledge. Use --knowledge predicted, or give a file.")
    parts = [
        f"{counts[kind]:,} {kind} in {counts[f'dialogues_with_{kind}']:,}"
        for kind in ("mentions", "relations", "links")
        if counts[kind]
    ]
    notice(f"Gold knowledge on the {len(data.dialogues):,} {data.split} dialogues: {', '.join(parts) or 'none'}.")
    return found


def coverage(dialogues: list[Dialogue]) -> dict[str, Any]:
    counts: dict[str, int] = {}
    for kind in ("mentions", "relations", "links"):
        sizes = [len(getattr(dialogue.knowledge, kind)) for dialogue in dialogues]
        counts |= {f"dialogues_with_{kind}": sum(map(bool, sizes)), kind: sum(sizes)}
    return counts


def dialogre_scripts(data_dir: PathLike | None) -> list[dialogre.Script]:
    return [script for path in _files("dialogre", ("train", "dev", "test"), data_dir) for script in dialogre.read(path)]


def gold_mentions(data: Dataset, data_dir: PathLike | None) -> list[Dialogue]:
    """FriendsQA's scenes, with their coreference."""
    # Character Identification's dev and test files hold episodes 20 to 25, so all of our dev and test.
    parts = ("train", "dev", "test") if data.split == "train" else ("dev", "test")
    scenes: dict[str, Record] = {
        scene.get("scene_id", str): scene
        for path in _files("character-identification", parts, data_dir)
        for episode in read_json(path)[0].children("episodes")
        for scene in episode.children("scenes")
    }
    return [
        replace(d, knowledge=Knowledge(characters.mentions(scenes[d.id], d) if d.id in scenes else ()))
        for d in data.dialogues
    ]


def _friends(data: Dataset, data_dir: PathLike | None) -> dict[str, Knowledge]:
    dialogues = {dialogue.id: dialogue for dialogue in gold_mentions(data, data_dir)}
    matcher = dialogre.Matcher(data.dialogues)
    for script in dialogre_scripts(data_dir):
        if scene_id := matcher.scene(script):
            dialogues[scene_id] = dialogre.place(script, dialogues[scene_id])
    return {key: dialogue.knowledge for key, dialogue in dialogues.items()}


def _files(corpus: str, parts: tuple[str, ...], data_dir: PathLike | None) -> Iterator[Path]:
    for part in parts:
        source = KNOWLEDGE_SOURCES[corpus][part]
        try:
            path = fetch(source, data_dir)
        except UserError as error:
            if part != "train":
                raise
            warn(f"Going on without {source.name}, so gold knowledge covers less. {error}")
        else:
            is_edited(path, source)
            yield path
