"""What an attack is, and how one is found by name.

An attack is a function `(example, rng, **options) -> Example | None`, where None skips the question, or
a class built with the options whose instances are called as `(example, rng)`. Either may also have:

- `prepare(train_examples)`, called first with the training split, which may be empty;
- `targets(example)`, which says whether a question is in scope;
- `skip_reason(example)`, which says why it returned None;
- `control(original, attacked, rng)`, which replaces the default control;
- `changes_gold = True`, if it rewrites the question, the answers or the original utterances.
"""

import inspect
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dqbench import plugins, secrecy, user_code
from dqbench.attacks.control import small_talk
from dqbench.dialogue import Example
from dqbench.errors import UserError
from dqbench.files import digest

ATTACKS = plugins.Kind(
    "attack",
    groups=("dqbench.attacks",),
    built_in={"distractor": "dqbench.attacks.distractor:Distractor", "rename": "dqbench.attacks.rename:Rename"},
)


@dataclass(eq=False)
class Attack:
    """An attack with its optional parts filled in. `settings` go in the label, `arguments` in each call.

    `source` is a digest of a user's attack, which tells it from others of its name.
    """

    name: str
    target: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None
    folder: user_code.Folder | None = None
    _prepared_on: tuple[Example, ...] | None = field(default=None, init=False, repr=False)

    @property
    def changes_gold(self) -> bool:
        return bool(getattr(self.target, "changes_gold", False))

    def label(self, **more: Any) -> str:
        """The name and settings, without spaces, for a run's signature."""
        settings = ",".join(f"{key}={value}" for key, value in [*self.settings.items(), *more.items()])
        return re.sub(r"\s+", "_", f"{self.name}({settings})")

    def title(self, **more: Any) -> str:
        """The label as tables show it: with no seed, and as short as a built-in attack makes it."""
        own = getattr(self.target, "title_parts", None) if self.source is None else None
        parts = own or [f"{key}={value}" for key, value in self.settings.items()]
        inside = ",".join([*parts, *(f"{key}={value}" for key, value in more.items())])
        return re.sub(r"\s+", "_", f"{self.name}({inside})" if inside else self.name)

    def prepare(self, train: Sequence[Example]) -> None:
        """Hand over the training split, unless the attack already has this one."""
        if hasattr(self.target, "prepare") and self._prepared_on != tuple(train):
            with plugins.blamed(f"The attack {self.name} failed in prepare"):
                self.target.prepare(tuple(train))
            self._prepared_on = tuple(train)

    def __call__(self, example: Example, rng: random.Random) -> Any:
        with user_code.within(self.folder), plugins.blamed(f"The attack {self.name} failed on question {example.id!r}"):
            return self.target(example, rng, **self.arguments)

    def targets(self, example: Example) -> bool:
        return bool(self._optional("targets", lambda _: True, example))

    def skip_reason(self, example: Example) -> str:
        return str(self._optional("skip_reason", lambda _: "left alone by the attack", example))

    def control(self, original: Example, attacked: Example, rng: random.Random) -> Any:
        return self._optional("control", small_talk, original, attacked, rng)

    @property
    def has_control(self) -> bool:
        """The default control suits attacks that only insert."""
        return hasattr(self.target, "control") or not self.changes_gold

    def _optional(self, method: str, default: Callable[..., Any], example: Example, *more: Any) -> Any:
        with plugins.blamed(f"The attack {self.name} failed in {method} on question {example.id!r}"):
            return getattr(self.target, method, default)(example, *more)


def load_attack(attack: Any, options: Mapping[str, Any] | None = None) -> Attack:
    """The attack behind a name, a class, a function or an instance."""
    options = dict(options or {})
    plugin = plugins.resolve(attack, ATTACKS)
    found, name = plugin.target, plugin.name.rpartition(":")[2]
    if isinstance(found, Attack):
        if options:
            raise UserError(f"The attack {found.name} is already built, so it takes no options.")
        return found
    arguments = options
    if inspect.isclass(found):
        _check_options(name, found, options, given=0)
        with plugin.active(), plugins.blamed(f"Building the attack {name} failed"):
            found, arguments = found(**options), {}
    if not callable(found):
        raise UserError(f"{name} is not an attack. Give a function of (example, rng), or define __call__.")
    _check_options(name, found, arguments, given=2)
    if plugin.built_in:
        return Attack(name, found, found.settings)
    source = digest([plugin.source, getattr(found, "__qualname__", ""), user_code.plain_state(found)])
    return Attack(name, found, secrecy.without_secrets(dict(sorted(options.items()))), arguments, source, plugin.folder)


def _check_options(name: str, target: Callable[..., Any], options: Mapping[str, Any], given: int) -> None:
    try:
        plugins.check_options(name, target, options, given)
    except UserError as error:
        message = str(error).replace(" --set ", " --attack-set ")
        hint = " An attack is called as (example, rng)." if given and "cannot be called" in message else ""
        raise UserError(message + hint) from None
