"""`openai:NAME`: a model behind any OpenAI-compatible server."""

import os
import re
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

from dqbench.adapters.llm.prompt import Prompted
from dqbench.adapters.llm.replies import EMPTY, TOO_LONG, read_reply
from dqbench.console import notice, warn
from dqbench.dialogue import Prediction, Query
from dqbench.errors import UserError, whole_number

_TRIES_WHEN_EMPTY = 3
_MOST_CONCURRENCY = 512
_SECONDS_TO_NOTICE = 0.2
# A shorter key is a stand-in for a local server, such as "none", and may be an ordinary word of a reply.
_SHORTEST_SECRET = 8
_OVER_CONTEXT = re.compile(r"context.(length|size|window)|maximum model length|prompt is too long", re.IGNORECASE)
_SEEM_CUT = "prompts that the server seems to have cut"


class ServerModel(Prompted):
    incidental_options = ("concurrency", "retries", "timeout", "api_key_env")

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key_env: str = "OPENAI_API_KEY",
        template: str | None = None,
        shots: int = 0,
        seed: int = 0,
        max_tokens: int = 1024,
        temperature: float | None = 0,
        extra: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        retries: int = 6,
        timeout: float = 120,
    ) -> None:
        super().__init__(template, shots, seed)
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
        self.key = _key(str(api_key_env), required=not base_url)
        self.client = openai.OpenAI(
            api_key=self.key or "none",
            base_url=_checked_url(str(base_url)) if base_url else None,
            max_retries=whole_number("retries", retries, 0),
            timeout=timeout,
        )
        # OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
        official = self.client.base_url.host == "api.openai.com"
        limit = {"max_completion_tokens" if official else "max_tokens": whole_number("max_tokens", max_tokens, 1)}
        self.request: dict[str, Any] = {"model": name, **limit, "extra_body": extra}
        self.request |= {} if temperature is None else {"temperature": temperature}
        self.counts: Counter[str] = Counter()

    @property
    def fingerprint(self) -> str:
        return f"{self.client.base_url} {self.prompt_digest}"

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        answers: dict[int, Prediction] = {}
        self.stream(queries, answers.__setitem__)
        return [answers[index] for index in range(len(queries))]

    def stream(self, queries: Sequence[Query], deliver: Callable[[int, Prediction], None]) -> None:
        """After a failure or Ctrl-C nothing more is sent, but what is under way is paid for, so it is awaited."""
        waiting = enumerate(queries)
        running: dict[Future[Prediction], int] = {}
        stop: BaseException | None = None
        with _held_interrupts() as interrupts, ThreadPoolExecutor(self.concurrency) as pool:
            while True:
                if interrupts:
                    notice(f"Stopping, once the {len(running)} requests under way are answered and saved.")
                    stop = interrupts.pop()
                if not stop and len(running) < self.concurrency and (item := next(waiting, None)):
                    index, query = item
                    running[pool.submit(self._ask, query)] = index
                    continue
                if not running:
                    break
                for future in wait(running, _SECONDS_TO_NOTICE, FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if failure := future.exception():
                        stop = stop or failure
                    else:
                        deliver(index, future.result())
        if stop := next(iter(interrupts), stop):
            raise stop

    def _ask(self, query: Query) -> Prediction:
        prompt = self.prompt(query).encode(errors="replace").decode()
        used: Counter[str] = Counter()
        for _ in range(_TRIES_WHEN_EMPTY):
            completion = self._complete(prompt)
            if completion is None:
                return Prediction("", problem=TOO_LONG)
            if usage := completion.usage:
                used.update(prompt=usage.prompt_tokens or 0, reply=usage.completion_tokens or 0)
                self._notice_cut(prompt, usage.prompt_tokens)
            choice = next(iter(completion.choices or ()), None)
            text = self._hidden(getattr(choice and choice.message, "content", None) or "", _SHORTEST_SECRET)
            prediction = read_reply(text, query.dialogue, cut_off=getattr(choice, "finish_reason", "") == "length")
            if prediction.problem != EMPTY:
                break
        return replace(prediction, prompt_tokens=used.get("prompt"), reply_tokens=used.get("reply"))

    def _complete(self, prompt: str) -> Any:
        """The completion, or None if the prompt is too long. The client has done its retries when this raises."""
        import openai

        place = f"The server at {self.client.base_url}"
        try:
            completion = self.client.chat.completions.create(
                messages=[{"role": "user", "content": prompt}], **self.request
            )
            if hasattr(completion, "choices") and not getattr(completion, "error", None):
                return completion
            message = f"{place} sent no chat completion: {completion!s:.300}\nCheck --set base_url."
        except openai.APIStatusError as error:
            if error.status_code in (400, 413, 422) and _OVER_CONTEXT.search(error.message):
                return None
            words = (
                error.body.get("message", error.body.get("detail", error.body))
                if isinstance(error.body, dict)
                else error.body
            )
            message = f"{place} answered {error.status_code}: {self._hidden(str(words)):.500}\n"
            message += _advice(error.status_code)
        except openai.APITimeoutError:
            message = f"{place} timed out on every try. Raise --set timeout, or lower --set concurrency."
        except (openai.APIError, ValueError) as error:
            message = f"{place} gave no usable reply: {error.__cause__ or error}\nStart it, or check --set base_url."
        raise UserError(self._hidden(message))

    def _notice_cut(self, prompt: str, tokens: int | None) -> None:
        """Some servers drop what exceeds their context without a word. No tokenizer has fewer tokens than words."""
        if tokens and tokens < 0.9 * (words := len(prompt.split())):
            self.counts[_SEEM_CUT] += 1
            if self.counts[_SEEM_CUT] == 1:
                warn(f"The server read {tokens:,} tokens of a prompt of {words:,} words. Raise its context length.")

    def _hidden(self, text: str, shortest: int = 1) -> str:
        return text.replace(self.key, "[key]") if len(self.key) >= shortest else text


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


def _advice(status: int) -> str:
    if status in (401, 403):
        return "Check the key in OPENAI_API_KEY, or in the variable that --set api_key_env names."
    if status == 429 or status >= 500:
        return "Every retry failed. Wait, lower --set concurrency, or raise --set retries."
    return "Check the model's name, --set base_url and the other options."
