"""Stages that precede training on the data set. Each is saved once, and reused across data sets and seeds."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import set_seed

from dqbench import processes
from dqbench.console import notice, warn
from dqbench.data import Dataset, load_dataset
from dqbench.data.catalog import SAMPLE
from dqbench.errors import UserError
from dqbench.files import PathLike, cache_dir, digest
from dqbench.models.backbones import load_backbone, load_config, reader_training
from dqbench.models.checkpoint import save_weights
from dqbench.models.training.examples import collate_lessons, count_steps, training_lessons
from dqbench.models.training.loop import Task, fit
from dqbench.models.training.settings import Settings
from dqbench.spans import pretrained
from dqbench.spans.runtime import Runtime
from dqbench.spans.windows import Featuriser

_SEED = 0
BATCH_SIZE = 8
_INHERITED = (
    "backbone", "layout", "separators", "residual", "train_window", "added_rate", "dropout", "freeze_embeddings",
    "frozen_layers",
)  # fmt: skip


@dataclass
class Stages:
    """What an architecture's `pretrain` works with. `extra_data` collects what the stages trained on."""

    settings: Settings
    featuriser: Featuriser
    runtime: Runtime
    data: Dataset
    data_dir: PathLike | None
    extra_data: list[str] = field(default_factory=list)

    def on_questions(self, architecture: Any, options: Any, corpus: str) -> dict[str, Tensor]:
        """The weights of `architecture` after training on another set of questions."""
        name, data = self._corpus(corpus)
        settings = self.stage_settings()
        most = settings.steps * BATCH_SIZE
        used = f"{most:,} of " if 0 < most < len(data) else ""
        self.extra_data.append(f"{name} ({used}{len(data):,} questions; pretraining)")

        def build() -> tuple[nn.Module, Task]:
            model = architecture(load_backbone(settings), options, settings)
            model.freeze()
            lessons = training_lessons(data.examples, self.featuriser, settings, _SEED, most)
            steps = count_steps(len(lessons), BATCH_SIZE, settings.steps, settings.epochs)
            collate = partial(collate_lessons, collate=model.collate, featuriser=self.featuriser)
            return model, Task("Pretraining", lessons, collate, steps)

        return self.cached([architecture.__name__, asdict(options), data.content_fingerprint], settings, build)

    def cached(self, key: Any, settings: Settings, build: Callable[[], tuple[nn.Module, Task]]) -> dict[str, Tensor]:
        # How a step is split into batches is a matter of memory, and does not make another stage.
        recipe = asdict(replace(settings, batch_size=BATCH_SIZE, accumulation=1))
        folder = cache_dir() / "pretrained" / digest([key, recipe, pretrained.revision(settings.backbone)])
        folder.mkdir(parents=True, exist_ok=True)
        weights = folder / "model.safetensors"
        with processes.held_by_first(FileLock(folder / ".lock")):
            if processes.on_first(weights.exists):
                notice(f"Reusing the pretraining stage in {folder}")
            else:
                set_seed(_SEED)
                model, task = build()
                fit(model, task, settings, self.runtime, _SEED, folder / "state")
                processes.on_first(lambda: save_weights(weights, model.state_dict()))
                processes.on_first(lambda: shutil.rmtree(folder / "state", ignore_errors=True))
        try:
            return dict(load_file(weights))
        except SafetensorError:
            raise UserError(f"The pretraining stage in {folder} is damaged. Delete that folder.") from None

    def warn_of_trained_backbone(self) -> None:
        if reader_training(load_config(self.settings), self.settings.backbone):
            warn(
                f"{self.settings.backbone} is a trained reader, so it already has the external knowledge. For this "
                "ablation, give every row a plain one: --set backbone=google-bert/bert-base-uncased"
            )

    def stage_settings(self) -> Settings:
        own = self.settings
        batch_size = max(size for size in (1, 2, 4, BATCH_SIZE) if size <= own.batch_size)
        return Settings(
            **{key: getattr(own, key) for key in _INHERITED},
            steps=own.pretraining_steps,
            epochs=own.pretraining_epochs,
            learning_rate=own.pretraining_rate,
            batch_size=batch_size,
            accumulation=BATCH_SIZE // batch_size,
        )

    def _corpus(self, corpus: str) -> tuple[str, Dataset]:
        if corpus == "auto" and self.data.name == "demo":
            return "the sample's passages", load_dataset(SAMPLE / "passages.jsonl")
        data = load_dataset("squad2" if corpus == "auto" else corpus, "train", data_dir=self.data_dir)
        return (f"SQuAD 2.0, {Path(data.origin).name}" if data.name == "squad2" else data.name), data
