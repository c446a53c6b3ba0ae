"""Keep keys and passwords out of what is saved and printed."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "[key]"
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription)[_-]?key$|(access|auth|api|hf|hub|bearer)[_-]?token$"
    r"|(^|[_-])(secret|password|passwd|credentials?|authorization)$",
    re.IGNORECASE,
)
_MAYBE_SECRET_NAME = re.compile(r"(^|[_-])(key|token)$", re.IGNORECASE)
_LOOKS_RANDOM = re.compile(r"[\w.+/=-]{16,}")
# A shorter key is a stand-in for a local server, such as "none", and may be an ordinary word of a reply.
_SHORTEST_SECRET = 8
_PIECE = 12
_known: set[str] = set()


def remember(secret: str) -> None:
    """From now on, `masked` hides this."""
    if len(secret) >= _SHORTEST_SECRET:
        _known.add(secret)


def masked(text: str) -> str:
    """`text` without any known secret, or any long piece of one: a server may quote a key cut short."""
    for secret in _known:
        size = min(_PIECE, len(secret))
        pieces = {secret[start : start + size] for start in range(len(secret) - size + 1)}
        if any(piece in text for piece in pieces):
            covered = {at + k for at in range(len(text)) if text[at : at + size] in pieces for k in range(size)}
            text = "".join(
                char if at not in covered else "" if at - 1 in covered else MASK for at, char in enumerate(text)
            )
    return text


def without_secrets(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` less those whose names say that they are secret, at any depth. Their values are remembered."""
    kept: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, Mapping):
            kept[name] = without_secrets(value)
        elif _is_secret(str(name), value):
            remember(str(value))
        else:
            kept[name] = masked(value) if isinstance(value, str) else value
    return kept


def has_secret(options: Mapping[str, Any]) -> bool:
    return any(has_secret(v) if isinstance(v, Mapping) else _is_secret(str(name), v) for name, v in options.items())


def _is_secret(name: str, value: Any) -> bool:
    if isinstance(value, bool) or value is None:
        return False
    return bool(_SECRET_NAME.search(name) or (_MAYBE_SECRET_NAME.search(name) and _LOOKS_RANDOM.fullmatch(str(value))))
