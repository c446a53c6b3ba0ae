"""Give everyone another name, to tell a model that reads from one that remembers."""

import random
from collections.abc import Sequence

from dqbench.attacks.english.names import FIRST_NAMES, SURNAMES, strangers
from dqbench.attacks.english.naming import NO_SPACES, is_unspaced, name_forms, renaming
from dqbench.attacks.english.spelling import Spelling
from dqbench.attacks.rewording import reword
from dqbench.dialogue import Example

# Train speakers who appear this seldom are too often roles or mistakes to be looked for in other dialogues.
_RECURRING = 2


class Rename:
    """Swap first names, nicknames and surnames through the dialogue, question, answers and knowledge."""

    kind = "rewording"
    changes_gold = True

    def __init__(self) -> None:
        self._cast: tuple[str, ...] = ()

    @property
    def settings(self) -> dict[str, str]:
        return {}

    def prepare(self, train_examples: Sequence[Example]) -> None:
        """Learn the recurring people, who are often spoken of in dialogues where they do not speak."""
        seen: dict[str, set[str]] = {}
        for example in {example.cluster: example for example in train_examples}.values():
            if not Spelling.of(example).lower_case:
                for speaker in example.dialogue.speakers:
                    seen.setdefault(speaker, set()).add(example.cluster)
        recurring = (speaker for speaker in seen if len(seen[speaker]) >= _RECURRING)
        self._cast = tuple(sorted(recurring, key=lambda speaker: (-len(seen[speaker]), speaker)))

    def __call__(self, example: Example, rng: random.Random) -> Example | None:
        if is_unspaced(example):
            return None
        spare = {True: strangers(example, rng, FIRST_NAMES), False: strangers(example, rng, SURNAMES)}
        new: dict[str, str] = {}
        for name, is_first, forms in name_forms(example, self._cast):
            if name not in new:
                replacement = next(spare[is_first], None) or f"{rng.choice(FIRST_NAMES)}{len(new)}"
                new = dict.fromkeys([name, *forms], replacement) | new
        change = renaming(example, new)
        renamed = reword(example, change, change)
        return None if renamed.dialogue.utterances == example.dialogue.utterances else renamed

    def skip_reason(self, example: Example) -> str:
        return f"rename {NO_SPACES}" if is_unspaced(example) else "nobody has a name to swap"
