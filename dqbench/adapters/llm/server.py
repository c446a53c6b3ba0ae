"""`openai:NAME`: a model behind any OpenAI-compatible server."""

import os
import re
import signal
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from types import FrameType
from typing import Any, cast
from urllib.parse import urlsplit

from dqbench import secrecy
from dqbench.adapters.llm.prices import Prices, in_words
from dqbench.adapters.llm.prompt import Deliver, Prompted
from dqbench.adapters.llm.replies import EMPTY, FILTERED, REFUSED, TOO_LONG, unread
from dqbench.console import notice, warn
from dqbench.dialogue import Prediction, Query
from dqbench.errors import UserError, whole_number

_TRIES_WHEN_EMPTY = 3
_MOST_CONCURRENCY = 512
_SECONDS_TO_NOTICE = 0.2
_OVER_CONTEXT = re.compile(r"context.(length|size|window)|maximum model length|prompt is too long", re.IGNORECASE)
_CONTEXT_SIZE = re.compile(r"context.(?:length|size|window)\D{0,20}(\d+)", re.IGNORECASE)
_FILTER_CODES = ("content_filter", "content_policy_violation")
_NO_CREDIT_CODES = ("insufficient_quota", "billing_not_active")
_SEEM_CUT = "prompts that the server seems to have cut"


class ServerModel(Prompted):
    incidental_options = ("concurrency", "retries", "timeout", "api_key_env", "price_in", "price_out", "price_cached")
    paid = True

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key_env: str = "OPENAI_API_KEY",
        template: str | None = None,
        system: str | None = None,
        shots: int = 0,
        seed: int = 0,
        max_tokens: int = 1024,
        temperature: float | None = 0,
        extra: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        retries: int = 6,
        timeout: float = 120,
        price_in: float | None = None,
        price_out: float | None = None,
        price_cached: float | None = None,
    ) -> None:
        super().__init__(template, shots, seed, system)
        self.prices = Prices.of(price_in, price_out, price_cached)
        try:
            import openai
        except ImportError:
            raise UserError('openai: needs the extra "llm". In the checkout, run: pip install ".[llm]"') from None
        if type(timeout) not in (int, float) or timeout <= 0:
            raise UserError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        if not isinstance(extra or {}, Mapping):
            raise UserError("extra must be a JSON object, as in --set 'extra={\"top_p\": 0.9}'.")
        self.concurrency = whole_number("concurrency", concurrency, 1, _MOST_CONCURRENCY)
        base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        key = _key(str(api_key_env), required=not base_url)
        secrecy.remember(key)
        self.client = openai.OpenAI(
            api_key=key or "none",
            base_url=_checked_url(str(base_url)) if base_url else None,
            max_retries=whole_number("retries", retries, 0),
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_no_retry_without_credit]}),
        )
        # OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
        self.limit_name = "max_completion_tokens" if self.client.base_url.host == "api.openai.com" else "max_tokens"
        self.max_tokens = whole_number("max_tokens", max_tokens, 1)
        self.request: dict[str, Any] = {"model": name, "extra_body": extra}
        self.request |= {} if temperature is None else {"temperature": temperature}
        self.counts: Counter[str] = Counter()

    @property
    def fingerprint(self) -> str:
        return f"{self.client.base_url} {self.prompt_digest}"

    def stream(self, queries: Sequence[Query], deliver: Deliver) -> None:
        self.answer(queries, deliver)

    def complete(self, prompts: Sequence[str], deliver: Deliver, families: Sequence[list[int]]) -> None:
        """A family's first prompt goes alone, so that the others find it in the server's cache.

        After a failure or Ctrl-C nothing more is sent, but what is under way is paid for, so it is awaited.
        """
        if self.prices and prompts:
            notice(in_words(self.prices.estimate(prompts, self.system, self.max_tokens)))
        followers = {first: rest for first, *rest in families}
        waiting = deque(followers)
        running: dict[Future[Prediction], int] = {}
        stop: BaseException | None = None
        with _held_interrupts() as interrupts, ThreadPoolExecutor(self.concurrency) as pool:
            while True:
                if interrupts:
                    notice(f"Stopping, once the {len(running)} requests under way are answered and saved.")
                    stop = interrupts.pop()
                if not stop and len(running) < self.concurrency and waiting:
                    index = waiting.popleft()
                    running[pool.submit(self._ask, prompts[index])] = index
                    continue
                if not running:
                    break
                for future in wait(running, _SECONDS_TO_NOTICE, FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if failure := future.exception():
                        stop = stop or failure
                    else:
                        deliver(index, future.result())
                        waiting.extendleft(reversed(followers.get(index, [])))
        if stop := next(iter(interrupts), stop):
            raise stop

    def _ask(self, prompt: str) -> Prediction:
        prompt = prompt.encode(errors="replace").decode()
        used: Counter[str] = Counter()
        for _ in range(_TRIES_WHEN_EMPTY):
            completion = self._complete(prompt)
            if isinstance(completion, Prediction):
                prediction = completion
                break
            if usage := completion.usage:
                used.update(_tokens(usage))
                self._notice_cut(prompt, usage.prompt_tokens)
            prediction = _read_choice(next(iter(completion.choices or ()), None))
            if prediction.problem != EMPTY:
                break
        prediction = replace(prediction, **cast(dict[str, Any], used))
        return replace(prediction, cost=self.prices.cost(prediction)) if self.prices and used else prediction

    def _complete(self, prompt: str) -> Any:
        """The completion, or a failed `Prediction` if the server will not take this one prompt.

        The client has done its retries when this raises.
        """
        import openai

        place, limit_name = f"The server at {self.client.base_url}", self.limit_name
        request: dict[str, Any] = self.request | {limit_name: self.max_tokens}
        messages: Any = self.messages(prompt)
        try:
            completion = self.client.chat.completions.create(messages=messages, **request)
            if hasattr(completion, "choices") and not getattr(completion, "error", None):
                return completion
            message = f"{place} sent no chat completion: {secrecy.masked(str(completion)):.300}\nCheck --set base_url."
        except openai.APIStatusError as error:
            body = error.body if isinstance(error.body, dict) else {"message": error.body}
            words = secrecy.masked(str(body.get("message", body.get("detail", body))))
            if limit_name == "max_tokens" and error.status_code == 400 and _wants_the_newer_limit(error.code, words):
                self.limit_name = "max_completion_tokens"
                return self._complete(prompt)
            if problem := self._problem_of_one_prompt(error.status_code, error.code, words):
                return Prediction("", raw=words, problem=problem)
            advice = _advice(error.status_code, error.code, f"{error.param} {words}")
            message = f"{place} answered {error.status_code}: {words:.500}\n{advice}"
        except openai.APITimeoutError:
            message = f"{place} timed out on every try. Raise --set timeout, or lower --set concurrency."
        except (openai.APIError, ValueError) as error:
            message = f"{place} gave no usable reply: {error.__cause__ or error}\nStart it, or check --set base_url."
        raise UserError(secrecy.masked(message))

    def _problem_of_one_prompt(self, status: int, code: str | None, words: str) -> str | None:
        """None for an error that every other prompt would get too."""
        if status not in (400, 413, 422):
            return None
        if code in _FILTER_CODES:
            return FILTERED
        size = _CONTEXT_SIZE.search(words)
        if _OVER_CONTEXT.search(f"{code} {words}") and not (size and int(size[1]) <= self.max_tokens):
            return TOO_LONG
        return None

    def _notice_cut(self, prompt: str, tokens: int | None) -> None:
        """Some servers drop what exceeds their context without a word. No tokenizer has fewer tokens than words."""
        if tokens and tokens < 0.9 * (words := len(prompt.split())):
            self.counts[_SEEM_CUT] += 1
            if self.counts[_SEEM_CUT] == 1:
                warn(f"The server read {tokens:,} tokens of a prompt of {words:,} words. Raise its context length.")


def _tokens(usage: Any) -> dict[str, int]:
    """By the fields of `Prediction`. Not every server gives the two details."""
    details = {
        "cached_tokens": getattr(usage.prompt_tokens_details, "cached_tokens", None),
        "reasoning_tokens": getattr(usage.completion_tokens_details, "reasoning_tokens", None),
    }
    totals = {"prompt_tokens": usage.prompt_tokens or 0, "reply_tokens": usage.completion_tokens or 0}
    return totals | {key: count for key, count in details.items() if count}


def _read_choice(choice: Any) -> Prediction:
    message, ending = getattr(choice, "message", None), getattr(choice, "finish_reason", None)
    content, refusal = getattr(message, "content", None) or "", getattr(message, "refusal", None)
    if isinstance(content, list):  # Parts, of which those of another type hold reasoning.
        parts = [part for part in content if isinstance(part, dict)]
        refusal = refusal or "".join(str(part.get("refusal", "")) for part in parts)
        content = "".join(str(part.get("text", "")) for part in parts if part.get("type") == "text")
    text = secrecy.masked(str(content))
    if ending == "content_filter":
        return Prediction("", raw=text, problem=FILTERED)
    if refusal:
        return Prediction("", raw=secrecy.masked(str(refusal)), problem=REFUSED)
    return unread(text, cut_off=ending == "length")


def _wants_the_newer_limit(code: str | None, words: str) -> bool:
    return "max_completion_tokens" in words and (code == "unsupported_parameter" or "supported" in words.lower())


def _no_retry_without_credit(response: Any) -> None:
    """Spent quota has the status of a rate limit, but waiting does not help. The client obeys this header."""
    if response.status_code == 429 and any(code.encode() in response.read() for code in _NO_CREDIT_CODES):
        response.headers["x-should-retry"] = "false"


@contextmanager
def _held_interrupts() -> Iterator[list[KeyboardInterrupt]]:
    """Collect Ctrl-C in a list. Raised inside a thread pool, it can lose a request or leave a lock held for good."""
    interrupts: list[KeyboardInterrupt] = []
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield interrupts
        return

    def hold(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)

    signal.signal(signal.SIGINT, hold)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, handler)


def _key(variable: str, *, required: bool) -> str:
    """The key comes from the environment alone, since options are saved with a run."""
    key = os.environ.get(variable, "").strip()
    if not key and variable != "OPENAI_API_KEY":
        raise UserError("api_key_env must be the name of an environment variable that is set, not the key itself.")
    if not key and required:
        raise UserError("Set OPENAI_API_KEY, or name your own server with --set base_url=URL.")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{variable} holds characters that no key has. Set it again.")
    return key


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UserError("base_url must be an address such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise UserError("base_url is saved with the run, so it may hold no password or query. Set OPENAI_API_KEY.")
    return url


def _advice(status: int, code: str | None, words: str) -> str:
    if code in _NO_CREDIT_CODES:
        return "The account's quota is spent. Check its plan and billing, then repeat the command to go on."
    if status in (400, 422) and "temperature" in words:
        return "This model takes no temperature. Add --set temperature=null; it will then sample."
    if status in (400, 422) and _OVER_CONTEXT.search(words):
        return "No prompt fits beside a reply of that length. Lower --set max_tokens."
    if status in (401, 403):
        return "Check the key in OPENAI_API_KEY, or in the variable that --set api_key_env names."
    if status == 429 or status >= 500:
        return "Every retry failed. Wait, lower --set concurrency, or raise --set retries."
    return "Check the model's name, --set base_url and the other options."
