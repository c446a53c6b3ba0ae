"""The training settings, the presets, and how `--set` changes them."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from dqbench.errors import UserError, choose, unknown

Count = Annotated[int, "a whole number above 0", lambda value: value > 0]
Amount = Annotated[int, "a whole number, 0 or more", lambda value: value >= 0]
Number = Annotated[float, "a number, 0 or more", lambda value: 0 <= value < math.inf]
Rate = Annotated[float, "a number above 0", lambda value: 0 < value < math.inf]
Probability = Annotated[float, "a number from 0 to 1", lambda value: 0 <= value <= 1]
Share = Annotated[float, "a number from 0 to below 1", lambda value: 0 <= value < 1]


@dataclass(frozen=True)
class Settings:
    """`docs/training.md` explains each. Of `steps` and `epochs`, the shorter applies, and 0 is no limit."""

    backbone: str = "google-bert/bert-base-uncased"
    layout: Literal["question-first", "dialogue-first"] = "question-first"
    separators: bool = False
    residual: bool = False
    window: Amount = 0
    train_window: Amount = 0
    rivals: Probability = 0
    strategy: Literal["shortest", "longest", "multiple"] = "multiple"
    augment: Literal["none", "distractor"] = "none"
    fill_knowledge: bool = False
    steps: Amount = 0
    epochs: Number = 3
    batch_size: Count = 8
    accumulation: Count = 1
    learning_rate: Rate = 3e-5
    added_rate: Number = 0
    warmup: Share = 0.1
    weight_decay: Number = 0.01
    dropout: Share = 0.1
    freeze_embeddings: bool = False
    frozen_layers: Amount = 0
    validations: Count = 5
    dev_tokens: Amount = 0
    pretraining_steps: Amount = 0
    pretraining_epochs: Number = 1
    pretraining_rate: Rate = 2e-5


# Less than one pass over the data cannot overfit, so dropout would only cost time.
_SHORT = {
    "residual": True,
    "train_window": 192,
    "dropout": 0,
    "freeze_embeddings": True,
    "added_rate": 1e-4,
    "fill_knowledge": True,
    "validations": 1,
}
PRESETS: dict[str, dict[str, Any]] = {
    "quick": _SHORT
    | {
        "backbone": "deepset/tinyroberta-squad2",
        "steps": 240,
        "epochs": 1,
        "learning_rate": 5e-5,
        "dev_tokens": 20_000,
        "pretraining_steps": 30,
    },
    "base": _SHORT
    | {
        "backbone": "deepset/roberta-base-squad2",
        "steps": 700,
        "epochs": 3,
        "learning_rate": 4e-5,
        "frozen_layers": 3,
        "dev_tokens": 120_000,
        "pretraining_steps": 40,
    },
    "paper": {},
}
"""From the cheapest to the best."""


@dataclass(frozen=True)
class Recipe:
    """All that decides a trained model, bar the data. `changed` is where it departs from the preset."""

    model: str
    preset: str
    seed: int
    settings: Settings
    options: Any
    changed: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def make_recipe(
    model: str, architecture: Any, preset: str, dataset: str, seed: int, overrides: Mapping[str, Any]
) -> Recipe:
    preset = choose("preset", preset, PRESETS)
    if type(seed) is not int or not 0 <= seed < 2**32:
        raise UserError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    own = architecture.presets
    values = asdict(Settings()) | asdict(architecture.Options()) | PRESETS[preset]
    values |= {**own.get(preset, {}), **own.get(f"{preset}:{dataset}", {})}
    given = check_settings(model, architecture, overrides)
    changed = {key: value for key, value in given.items() if value != values[key]}
    # Asking for steps lifts the preset's limit on epochs, and the other way round.
    for pair in (("steps", "epochs"), ("pretraining_steps", "pretraining_epochs")):
        if any(changed.get(key) for key in pair):
            values |= dict.fromkeys(pair, 0)
        if not any((values | given)[key] for key in pair):
            raise UserError(f"{pair[0]} and {pair[1]} are both 0, so training would have no end. Set one.")
    values |= given
    settings, options = (
        kind(**{key: values[key] for key in get_type_hints(kind)}) for kind in (Settings, architecture.Options)
    )
    return Recipe(model, preset, seed, settings, options, changed)


def check_settings(model: str, architecture: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    hints = get_type_hints(Settings, include_extras=True) | get_type_hints(architecture.Options, include_extras=True)
    for key in values:
        if key not in hints:
            raise unknown(f"setting of {model}:", key, sorted(hints))
    return {key: _checked(key, value, hints[key]) for key, value in values.items()}


def _checked(key: str, value: Any, hint: Any) -> Any:
    if get_origin(hint) is Literal:
        return choose(f"{key}", str(value), get_args(hint))
    if hint is str:
        return str(value)
    kind, meaning, allowed = get_args(hint) or (bool, "true or false", lambda _: True)
    if not (type(value) is kind or (kind is float and type(value) is int)) or not allowed(value):
        raise UserError(f"{key} must be {meaning}, not {value!r}.")
    return value
