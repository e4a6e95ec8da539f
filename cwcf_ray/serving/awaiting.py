"""A round whose fetches are awaited together."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from cwcf_ray.serving.answers import FeatureReader, FetchError
from cwcf_ray.serving.open_round import take_round

_Take = Callable[[FeatureReader, Any], None]


async def await_each(
    fetch: Callable[[str], Any], readers: list[FeatureReader], take: _Take, progress: Any
) -> None:
    """Keep every answer that came, even if another fetch fails or the whole is cancelled."""
    tasks = {reader: asyncio.create_task(_called(fetch, reader.name)) for reader in readers}
    failures = []
    try:
        await asyncio.gather(*tasks.values(), return_exceptions=True)
    finally:
        # In the round's order, so that the bill doesn't depend on which vendor was quickest.
        for reader, task in tasks.items():
            answer = None
            try:
                answer = task.result()
                take(reader, answer)
            except (Exception, asyncio.CancelledError) as error:
                failures.append((error, reader.name, answer))
    for cause, name, answer in failures:
        raise FetchError.of(cause, progress, name, answer) from cause


async def await_together(
    fetch: Callable[[list[str]], Any], readers: list[FeatureReader], take: _Take, progress: Any
) -> None:
    try:
        answers = await _called(fetch, [reader.name for reader in readers])
    except Exception as error:
        raise FetchError.of(error, progress, readers[0].name, None) from error
    take_round(lambda: answers, readers, take, progress)


async def _called(fetch: Callable[[Any], Any], wanted: Any) -> Any:
    answer = fetch(wanted)
    return await answer if inspect.isawaitable(answer) else answer
