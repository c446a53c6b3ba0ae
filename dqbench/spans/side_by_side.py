"""On a CPU, give each core a batch of its own. Cores that share a batch wait for each other at every operation."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> list[Result]:
    """`work` on each item, in order. Several workers have one of torch's threads each; one works in this thread."""
    if workers == 1:
        return [work(item) for item in items]
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    results: list[Result] = []
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:  # `pool.map` would build every item at once, and hold them all in memory.
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * workers:
                results.append(waiting.popleft().result())
        return results + [future.result() for future in waiting]
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # A worker's setting became the default of every later thread.
