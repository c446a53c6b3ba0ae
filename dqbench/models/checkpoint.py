"""A trained model on disk: safetensors and JSON. Nothing is ever unpickled.

`checkpoint.json` is written last and names the weights file by its digest, so a folder always holds either
the old model or the new one.
"""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForQuestionAnswering
from transformers.initialization import no_init_weights

from dqbench import plugins
from dqbench.adapters.cached import MANIFEST
from dqbench.adapters.lookup import REFERENCE
from dqbench.data.records import read_json
from dqbench.errors import UserError
from dqbench.files import content_digest, replacing, write_json
from dqbench.models.backbones import load_featuriser
from dqbench.models.base import Architecture
from dqbench.models.training.settings import Settings
from dqbench.spans import pretrained
from dqbench.spans.attention import implementation
from dqbench.spans.windows import Featuriser

FORMAT = 2
_KEYS = {"model": str, "preset": str, "seed": int, "dataset": str, "extra_data": list, "weights": str}


@dataclass(frozen=True)
class Checkpoint:
    """`record` is the content of `checkpoint.json`: the recipe, the data, and what was chosen on dev."""

    path: Path
    record: dict[str, Any]

    def load(self, **changes: Any) -> tuple[Architecture, Featuriser]:
        """`changes` are options that the weights do not depend on."""
        for name, expected in self.record["files"].items():
            file = self.path / Path(name).name
            if not file.is_file() or content_digest(file) != expected:
                raise _damaged(self.path, f"{name} is missing or has changed")
        architecture = plugins.imported(REFERENCE[self.record["model"]])
        config = pretrained.load(AutoConfig, str(self.path))
        try:
            settings, options = (
                Settings(**self.record["settings"]),
                architecture.Options(**self.record["options"] | changes),
            )
            with no_init_weights():
                backbone = AutoModelForQuestionAnswering.from_config(config, attn_implementation=implementation(config))
                model: Architecture = architecture(backbone, options, settings)
            model.load_state_dict(load_file(self.path / Path(self.record["weights"]).name))
        except (TypeError, RuntimeError, SafetensorError, OSError) as error:
            raise _damaged(self.path, f"its settings and weights do not fit ({str(error)[:200]})") from None
        return model.eval(), load_featuriser(str(self.path), model)


def open_checkpoint(folder: Path, model: str | None = None) -> Checkpoint:
    if not (folder / MANIFEST).is_file():
        hint = f"For a transformers folder, use --model hf:{folder}" if (folder / "config.json").exists() else ""
        raise UserError(f"{folder} is not a checkpoint: it has no {MANIFEST}. {hint or 'dqbench train makes one'}.")
    manifest = read_json(folder / MANIFEST)[0]
    if (version := manifest.get("format", int)) > FORMAT:
        raise UserError(f"{folder} has checkpoint format {version}, newer than {FORMAT}. Update dqbench.")
    record = manifest.fields
    for key, kind in (_KEYS | dict.fromkeys(("files", "settings", "options", "changed"), dict)).items():
        if not isinstance(record.get(key), kind):
            raise _damaged(folder, f"{MANIFEST} has no valid {key!r}")
    if record["model"] not in REFERENCE:
        raise UserError(f"{folder} holds a model, {record['model']!r}, that this release lacks. Update dqbench.")
    if model not in (None, record["model"]):
        raise UserError(f"{folder} is a checkpoint of {record['model']}, not {model}. Use --model {record['model']}.")
    if version == 1 and "interaction" in record["options"]:  # LIMN's weights were trained under this gate.
        record["options"]["gate"] = "head"
    return Checkpoint(folder, record)


def save_checkpoint(folder: Path, model: Architecture, featuriser: Featuriser, record: dict[str, Any]) -> Checkpoint:
    for left_by_a_kill in folder.glob(".saving-*"):
        shutil.rmtree(left_by_a_kill)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as scratch:
        try:
            model.encoder.config.save_pretrained(scratch)
            featuriser.tokenizer.save_pretrained(scratch)
        except Exception as error:  # tokenizers raises nothing narrower.
            raise UserError(f"Cannot write the checkpoint in {folder}: {error}. Free some disk space.") from None
        unnamed = Path(scratch, "weights")
        save_weights(unnamed, model.state_dict())
        weights = unnamed.rename(unnamed.with_name(f"model-{content_digest(unnamed)}.safetensors")).name
        files = {file.name: content_digest(file) for file in sorted(Path(scratch).iterdir())}
        for name in files:
            Path(scratch, name).replace(folder / name)
    checkpoint = update(Checkpoint(folder, {"format": FORMAT}), record | {"weights": weights, "files": files})
    for old in folder.glob("model-*.safetensors"):
        if old.name != weights:
            old.unlink()
    return checkpoint


def update(checkpoint: Checkpoint, changes: dict[str, Any]) -> Checkpoint:
    write_json(checkpoint.path / MANIFEST, checkpoint.record | changes)
    return Checkpoint(checkpoint.path, checkpoint.record | changes)


def save_weights(path: Path, weights: dict[str, Tensor]) -> None:
    with replacing(path) as scratch, torch.no_grad():
        try:
            save_file({name: tensor.contiguous() for name, tensor in weights.items()}, scratch)
        except SafetensorError as error:
            raise UserError(f"Cannot write {path}: {error}. Free some disk space.") from None


def _damaged(folder: Path, cause: str) -> UserError:
    return UserError(f"The checkpoint in {folder} is damaged: {cause}. Copy it again, or train with --overwrite.")
