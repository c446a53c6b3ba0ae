"""From a model's name to a loaded adapter. Built-in ones are imported on demand, since torch is slow."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dqbench import plugins
from dqbench.adapters.contract import Model
from dqbench.errors import UserError
from dqbench.files import PathLike

ENTRY_POINTS = "dqbench.adapters"
BUILT_IN = {"lexical": "dqbench.adapters.lexical:Lexical"}
PREFIXED = {
    "hf": "dqbench.adapters.hf:HubReader",
    "chat": "dqbench.adapters.llm.chat:ChatModel",
    "openai": "dqbench.adapters.llm.server:ServerModel",
}
REFERENCE = {
    "bert": "dqbench.models.bert:Bert",
    "sup": "dqbench.models.sup:Sup",
    "limn": "dqbench.models.limn:Limn",
    "graph": "dqbench.models.graph:Graph",
    "bertpre": "dqbench.models.bertpre:BertPre",
    "rnet": "dqbench.models.rnet:Rnet",
    "sup-mi": "dqbench.models.sup_mi:SupMi",
    "sup-biden": "dqbench.models.sup_biden:SupBiden",
    "maskattn-graph": "dqbench.models.maskattn_graph:MaskAttnGraph",
    "cada": "dqbench.models.cada:Cada",
}
PRESETS = ("quick", "base", "paper")
DESCRIPTIONS = {
    "lexical": "word overlap; needs no download",
    "hf": "an extractive checkpoint, from the Hub or a folder",
    "chat": "a local language model, from the Hub or a folder",
    "openai": "a language model behind an OpenAI-compatible server",
    "bert": "the span baseline",
    "sup": "speaker and key-utterance prediction (Li and Zhao, 2021)",
    "limn": "logical inference memory network (Zhou et al., 2025)",
    "graph": "coreference and relations in an R-GCN (Liu et al., 2020)",
    "bertpre": "bert after dialogue pretraining (Li and Choi, 2020)",
    "rnet": "the recurrent R-NET, with or without the graph",
    "sup-mi": "sup with key-utterance interaction; our reading",
    "sup-biden": "sup with earlier, own and later utterances read apart",
    "maskattn-graph": "speaker-masked attention, with speaker and discourse graphs",
    "cada": "coreference-aware attention, with two channels",
}
_LOAD_REFERENCE = "dqbench.models.selection:load_reference"


@dataclass(frozen=True)
class ModelRequest:
    """How to load a model. The last five fields concern the reference models alone."""

    options: Mapping[str, Any] = field(default_factory=dict)
    device: str = "auto"
    precision: str = "auto"
    checkpoint: PathLike | None = None
    train: bool = True
    dataset: str = "friendsqa"
    data_dir: PathLike | None = None
    knowledge: PathLike | Sequence[PathLike] | None = None


def load_model(model: Any, request: ModelRequest | None = None) -> Model:
    """`model` is a name in any of the documented forms, a class, an adapter or a function."""
    request = request or ModelRequest()
    if isinstance(model, Model):
        return model
    named = isinstance(model, str)
    if named and model.lower() in REFERENCE:
        reader = plugins.imported(_LOAD_REFERENCE)(model.lower(), request)
        return Model(model.lower(), reader, request.options, built_from_name=True)
    name = model if named else getattr(model, "__name__", type(model).__name__)
    target, arguments = _find(model) if named else (model, ())
    options = dict(request.options)
    options |= {"checkpoint": str(request.checkpoint)} if request.checkpoint else {}
    options |= {key: value for key in ("device", "precision") if (value := getattr(request, key)) != "auto"}
    if name == "lexical":  # It computes the same anywhere, so one command line can serve it and the readers.
        options = {key: value for key, value in options.items() if key not in ("device", "precision")}
    adapter = _build(name, target, arguments, options)
    incidental = getattr(adapter, "incidental_options", ())
    return Model(name, adapter, {k: v for k, v in options.items() if k not in incidental}, built_from_name=named)


def check_name(name: str, options: Mapping[str, Any]) -> None:
    """Refuse a name or an option that `load_model` would refuse, without building the model."""
    target, arguments = _find(name)
    if name.lower() not in REFERENCE and callable(target):
        plugins.check_options(name, target, options, given=len(arguments) if inspect.isclass(target) else 1)


def _find(name: str) -> tuple[Any, tuple[str, ...]]:
    prefix, colon, rest = name.partition(":")
    if colon and prefix.lower() in PREFIXED:
        if not rest:
            raise UserError(f"Give a model's name or folder after {name!r}.")
        return plugins.imported(PREFIXED[prefix.lower()]), (rest,)
    hint = "A Hub checkpoint is named as hf:NAME."
    return plugins.find(name, kind="model", group=ENTRY_POINTS, built_in=BUILT_IN | REFERENCE, hint=hint), ()


def _build(name: str, target: Any, arguments: tuple[str, ...], options: dict[str, Any]) -> Any:
    if inspect.isclass(target):
        plugins.check_options(name, target, options, given=len(arguments))
        with plugins.blamed(f"{name} failed to start"):
            target, options = target(*arguments, **options), {}
    if callable(getattr(target, "predict", None)):
        if options:
            raise UserError(f"{name} is already built, so {', '.join(options)} cannot be set. Name its class.")
        return target
    if not callable(target):
        raise UserError(f"{name} is not an adapter. Give it a predict(queries) method, or name a function.")
    plugins.check_options(name, target, options, given=1)
    return plugins.bound(target, options) if options else target
