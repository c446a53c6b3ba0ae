"""What a served model costs, at the prices that the user gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import TypedDict

from dqbench.dialogue import Prediction
from dqbench.errors import UserError

_MILLION = 1_000_000
_BYTES_PER_TOKEN = 3.5
_SHORT_REPLY = 20


class Estimate(TypedDict):
    """`low` is with short replies, and `high` with every reply as long as it may be. Neither counts on a cache."""

    questions: int
    prompt_tokens: int
    low: float
    high: float


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency."""

    prompt: float
    reply: float
    cached: float

    @staticmethod
    def of(price_in: float | None, price_out: float | None, price_cached: float | None) -> "Prices | None":
        given = {"price_in": price_in, "price_out": price_out, "price_cached": price_cached}
        for name, price in given.items():
            if price is not None and not (type(price) in (int, float) and 0 <= price < math.inf):
                raise UserError(f"{name} is the price of a million tokens, as a plain number, not {price!r}.")
        if all(price is None for price in given.values()):
            return None
        if price_in is None or price_out is None:
            raise UserError("A cost needs both price_in and price_out. Set the other too.")
        return Prices(price_in, price_out, price_in if price_cached is None else price_cached)

    def cost(self, reply: Prediction) -> float:
        """Reasoning is part of the reply's tokens, and cached tokens are part of the prompt's."""
        cached = reply.cached_tokens or 0
        prompt = ((reply.prompt_tokens or 0) - cached) * self.prompt + cached * self.cached
        return (prompt + (reply.reply_tokens or 0) * self.reply) / _MILLION

    def estimate(self, prompts: Sequence[str], system: str | None, max_tokens: int) -> Estimate:
        tokens = round(
            sum(len(f"{system or ''}{prompt}".encode(errors="replace")) for prompt in prompts) / _BYTES_PER_TOKEN
        )
        low, high = (
            self.cost(Prediction("", prompt_tokens=tokens, reply_tokens=len(prompts) * length))
            for length in (min(_SHORT_REPLY, max_tokens), max_tokens)
        )
        return Estimate(questions=len(prompts), prompt_tokens=tokens, low=low, high=high)


def amount(cost: float) -> str:
    return f"{cost:,.2f}" if cost >= 1 else f"{cost:.4f}"


def in_words(estimate: Estimate) -> str:
    return (
        f"{estimate['questions']:,} prompts, of about {estimate['prompt_tokens']:,} tokens in all, should cost "
        f"{amount(estimate['low'])} with short replies, and up to {amount(estimate['high'])} if all reach max_tokens."
    )
