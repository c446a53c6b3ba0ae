"""One training, from a recipe and a data set to a checkpoint."""

import random
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from transformers import set_seed

from dqbench import plugins, processes
from dqbench.adapters.cached import MANIFEST, checkpoints_folder
from dqbench.adapters.lookup import REFERENCE
from dqbench.console import duration, notice
from dqbench.data import Dataset, load_dataset
from dqbench.data.catalog import has_splits
from dqbench.data.records import read_json
from dqbench.errors import UserError, choose
from dqbench.files import PathLike, claimed, digest, slug, write_json
from dqbench.knowledge.choice import KnowledgeChoice, Request
from dqbench.knowledge.training import ensure_predictors
from dqbench.models import checkpoint as store
from dqbench.models.backbones import load_backbone, load_featuriser, reader_training
from dqbench.models.base import Architecture
from dqbench.models.checkpoint import Checkpoint
from dqbench.models.trained import TrainedReader, snapshot
from dqbench.models.training.augmentation import with_distractors
from dqbench.models.training.estimate import training_seconds
from dqbench.models.training.examples import collate_lessons, count_steps, training_lessons
from dqbench.models.training.loop import Task, fit
from dqbench.models.training.settings import Recipe, make_recipe
from dqbench.models.training.stages import Stages
from dqbench.models.training.validation import dev_sample, validate
from dqbench.scoring import means
from dqbench.spans import pretrained
from dqbench.spans.runtime import Runtime, choose_runtime

_STATE = "training-state"
_HELD_OUT = 0.1
_SQUAD_TOKENS = 130_319 * 180


@processes.all_processes()  # The Trainer joins a launcher's processes in any case.
def train(
    model: str,
    dataset: PathLike = "friendsqa",
    *,
    preset: str = "quick",
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    knowledge: Request = None,
    augment: str | None = None,
    dev: PathLike | None = None,
    abstain: bool = False,
    device: str = "auto",
    precision: str = "auto",
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> Checkpoint:
    """Train a reference model, and keep the checkpoint that is best on dev, in `out` or else in the cache.

    The same call resumes an interrupted training, and returns a finished one at once. `dev` is a dev file for
    a training file; without it, a tenth of the dialogues is held out. The `paper` preset runs on a CPU only if
    `confirm(message)` agrees. `augment="distractor"` adds attacked copies of the training questions.
    """
    model = choose("model to train", model, REFERENCE)
    data, dev_data = _splits(dataset, dev, abstain, data_dir)
    architecture = plugins.imported(REFERENCE[model])
    options = {**(options or {}), **({"augment": augment} if augment else {})}
    recipe = make_recipe(model, architecture, preset, data.name, seed, options)
    runtime = choose_runtime(device, precision)
    if runtime.precision == "int8":
        runtime = choose_runtime(device)
        notice(f"int8 is for evaluation only, so training uses {runtime.precision}.")
    default = "predicted" if architecture.reads_knowledge(recipe.options) else None
    choice = KnowledgeChoice.of(knowledge, data, default, data_dir)
    if default and recipe.preset != "quick" and data.name != "demo":
        processes.on_first(partial(ensure_predictors, choice.files if data.name == "friendsqa" else (), data_dir))
    data, dev_data = choice.given(data, lenient=True), choice.attach(dev_data, lenient=True)
    if recipe.settings.augment == "distractor":
        data = with_distractors(data, seed, recipe.settings.train_window or recipe.settings.window or 512)
    data = choice.predicted(data)
    if default and recipe.settings.fill_knowledge:
        data = choice.filled(data)
    contents = [data.content_fingerprint, dev_data.content_fingerprint]
    folder = Path(out).expanduser().absolute() if out else _cache_folder(recipe, data, contents)
    with processes.held_by_first(claimed(folder)):
        job = Job(recipe, data, dev_data, runtime, data_dir, folder, digest([recipe.to_json(), contents]))
        return processes.on_first(partial(job.finished, overwrite)) or job.run(confirm)


@dataclass
class Job:
    recipe: Recipe
    data: Dataset
    dev: Dataset
    runtime: Runtime
    data_dir: PathLike | None
    folder: Path
    key: str
    best: Checkpoint | None = None

    def finished(self, overwrite: bool) -> Checkpoint | None:
        """See what the folder holds: this training finished, this training begun, or something else."""
        manifest, begun = self.folder / MANIFEST, self.folder / _STATE / "job.json"
        if overwrite:
            shutil.rmtree(self.folder / _STATE, ignore_errors=True)
            return None
        marker = next((path for path in (begun, manifest) if path.exists()), None)
        if marker is None and any(not path.name.startswith((".", _STATE)) for path in self.folder.iterdir()):
            raise UserError(f"{self.folder} is not empty. Choose another --out, or pass --overwrite.")
        if marker and read_json(marker)[0].raw("key") != self.key:
            raise UserError(f"{self.folder} holds another training. Choose another --out, or pass --overwrite.")
        if marker != manifest:
            return None
        notice(f"{self.folder} already holds this model. Pass --overwrite to train it again.")
        return store.open_checkpoint(self.folder)

    def run(self, confirm: Callable[[str], bool] | None) -> Checkpoint:
        recipe, settings = self.recipe, self.recipe.settings
        set_seed(recipe.seed)
        backbone = load_backbone(settings)
        model: Architecture = plugins.imported(REFERENCE[recipe.model])(backbone, recipe.options, settings)
        featuriser = load_featuriser(settings.backbone, model)
        per_step = settings.batch_size * settings.accumulation
        lessons = training_lessons(self.data.examples, featuriser, settings, recipe.seed, settings.steps * per_step)
        steps = count_steps(len(lessons), per_step, settings.steps, settings.epochs)
        dev = dev_sample(self.dev.examples, featuriser, settings.dev_tokens)
        dev_tokens = sum(len(tokens.ids) for _, tokens in featuriser.prepare([e.query for e in dev]))
        model.freeze()
        step_tokens = sum(len(lesson) * len(lesson.windows) for lesson in lessons) / len(lessons) * per_step
        processes.on_first(partial(self._announce, model, steps, step_tokens, dev_tokens, processes.count(), confirm))

        attempt, self.best = processes.on_first(self._begin)
        stages = Stages(
            settings,
            featuriser,
            self.runtime,
            self.data,
            self.data_dir,
            reader_training(backbone.config, settings.backbone),
        )
        model.pretrain(stages)
        model.freeze()
        record = recipe.to_json() | {
            "dataset": self.data.name,
            "questions": len(self.data),
            "extra_data": stages.extra_data,
            "knowledge": list(self.data.knowledge),
            "backbone_revision": pretrained.revision(settings.backbone),
            "steps": steps,
            "processes": processes.count(),
            **self.runtime.details,
            "key": self.key,
            "attempt": attempt,
        }

        def keep_if_best(step: int) -> None:
            rows, threshold = validate(TrainedReader(snapshot(model), featuriser, self.runtime), dev)
            scores = means(rows)
            notice(f"Step {step}: EM {scores['em']:.1f}, F1 {scores['f1']:.1f} on {len(rows):,} dev questions")
            if self.best is None or scores["f1"] >= self.best.record["dev"]["f1"]:
                chosen = {"step": step, "threshold": threshold, "dev": {"n": len(rows), **scores}}
                self.best = processes.on_first(
                    partial(store.save_checkpoint, self.folder, model, featuriser, record | chosen)
                )

        collate = partial(collate_lessons, collate=model.collate, featuriser=featuriser)
        task = Task("Training", lessons, collate, steps, keep_if_best)
        try:
            effort = fit(model, task, settings, self.runtime, recipe.seed, self.folder / _STATE)
        except KeyboardInterrupt:
            notice("Training was interrupted. The same command resumes it.")
            raise
        except UserError as error:
            raise UserError(f"{error} Kept: {self.folder}") if self.best else error from None
        outcome = {
            "counts": processes.totals(model.counts),
            "last_losses": effort.losses,
            "seconds_per_step": effort.seconds_per_step,
        }
        return processes.on_first(partial(self._end, outcome))

    def _begin(self) -> tuple[str, Checkpoint | None]:
        """Mark the folder as ours. A checkpoint in it counts as the best so far only if this attempt saved it."""
        begun = self.folder / _STATE / "job.json"
        if not begun.exists():
            write_json(begun, {"key": self.key, "attempt": digest(random.SystemRandom().random())})
        attempt = read_json(begun)[0].get("attempt", str)
        manifest = self.folder / MANIFEST
        ours = manifest.exists() and attempt in manifest.read_text(errors="replace")
        return attempt, store.open_checkpoint(self.folder) if ours else None

    def _end(self, outcome: dict[str, Any]) -> Checkpoint:
        assert self.best is not None
        done = store.update(self.best, {"finished": True, **outcome})
        shutil.rmtree(self.folder / _STATE)
        return done

    def _announce(
        self,
        model: Architecture,
        steps: int,
        step_tokens: float,
        dev_tokens: int,
        workers: int,
        confirm: Callable[[str], bool] | None,
    ) -> None:
        recipe, settings = self.recipe, self.recipe.settings
        tokens = steps * step_tokens
        if getattr(recipe.options, "pretraining", "none") != "none" and self.data.name != "demo":
            tokens += settings.pretraining_steps * step_tokens or settings.pretraining_epochs * _SQUAD_TOKENS
        seconds = training_seconds(model, self.runtime, tokens, settings.validations * dev_tokens) / workers
        hardware = self.runtime.hardware if workers == 1 else f"{workers} processes, each on {self.runtime.hardware}"
        message = (
            f"Training {recipe.model} on {self.data.name}: preset {recipe.preset}, {settings.backbone}, "
            f"{steps:,} steps. Expect about {duration(seconds)} on {hardware}."
        )
        if recipe.preset != "paper" or self.runtime.device.type != "cpu":
            notice(message)
        elif confirm is None or not confirm(message):
            raise UserError(f"{message} This preset is meant for a GPU. Use --preset base, or pass --yes to go on.")


def _splits(
    dataset: PathLike, dev: PathLike | None, abstain: bool, data_dir: PathLike | None
) -> tuple[Dataset, Dataset]:
    data = load_dataset(dataset, "train", data_dir=data_dir, abstain=abstain)
    if not data.may_abstain and any(not example.answers for example in data.examples):
        raise UserError(f"{data.name} has unanswerable questions. Pass --abstain to train on them.")
    if dev or has_splits(data.name):
        return data, load_dataset(dev or dataset, "dev", data_dir=data_dir, abstain=data.may_abstain)
    clusters = sorted({example.cluster for example in data.examples})
    if len(clusters) < 2:
        raise UserError(f"{data.name} has one dialogue, so none can be held out. Give a dev file with --dev.")
    held = set(random.Random(0).sample(clusters, max(1, round(_HELD_OUT * len(clusters)))))
    notice(f"Holding out {len(held):,} of {len(clusters):,} dialogues as dev. --dev FILE gives your own.")
    kept, out = ([e for e in data.examples if (e.cluster in held) == side] for side in (False, True))
    return data.with_examples(kept), data.with_examples(out)


def _cache_folder(recipe: Recipe, data: Dataset, contents: list[str]) -> Path:
    name = f"{recipe.preset}-seed{recipe.seed}-{digest([recipe.to_json(), contents])[:8]}"
    return checkpoints_folder() / recipe.model / slug(data.name) / name
