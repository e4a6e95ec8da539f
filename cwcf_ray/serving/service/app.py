"""The service's routes."""

import asyncio
import importlib
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.log.decision_log import DecisionLog
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.service import messages
from cwcf_ray.serving.service.answering import Answerer
from cwcf_ray.serving.service.guard import Guard, host_patterns, send_json
from cwcf_ray.serving.service.messages import Question, Questions, parse
from cwcf_ray.serving.service.metrics import Metrics
from cwcf_ray.serving.service.openapi import add_openapi

MAX_BYTES = 1_000_000


def make_app(
    policy: Policy,
    *,
    unavailable: Iterable[str] = (),
    hard_budget: float | None = None,
    max_bytes: int = MAX_BYTES,
    allowed_hosts: Iterable[str] = (),
    log: str | os.PathLike[str] | None = None,
    explore: float = 0.0,
    replica: str | None = None,
) -> FastAPI:
    """The application that `cwcf serve` runs. `unavailable` and `hard_budget` bind every case.

    On loopback, a request's Host must be localhost, an address or one of `allowed_hosts`, in which
    `*` matches anything. If any are given, that holds on every interface.

    `log` and `explore` are a `DecisionLog`'s folder and share. `replica` labels the metrics.
    """
    if not isinstance(policy, Policy):
        raise CwcfError(f"A service needs a Policy, not {policy!r}. Policy.load gives one.")
    if not isinstance(max_bytes, int) or max_bytes < 1:
        raise CwcfError(f"max_bytes must be a whole number of at least 1, not {max_bytes!r}.")
    if any(column.quantity == "period" for column in policy.agent.spec.schema.columns):
        # If it is missing, fail now rather than in some request.
        importlib.import_module("pandas")
    limits, hosts = Limits.of(policy, unavailable, hard_budget), host_patterns(allowed_hosts)
    if explore and log is None:
        raise CwcfError("Exploring needs a log, to keep what it buys. Give --log FOLDER or log=.")
    kept = None if log is None else DecisionLog(policy, log, explore=explore)
    metrics = Metrics(policy, lambda: kept.lost if kept else 0, replica)
    answerer = Answerer(limits, kept, metrics)

    async def decide(body: bytes) -> messages.Answer:
        return answerer.give(answerer.play(parse(Question, body)))

    async def explain(body: bytes) -> messages.Explained:
        played = answerer.play(parse(Question, body), in_order=True)
        return messages.explained(played.case, played.answer)

    async def batch(body: bytes) -> messages.Answers:
        cases = []
        for number, asked in enumerate(parse(Questions, body).cases):
            try:
                cases.append(answerer.play(asked))
            except CwcfError as error:
                raise CwcfError(f"Case {number}: {error}") from None
            # Other requests need not wait for a whole batch.
            await asyncio.sleep(0)
        # Only now, as a batch that is refused has finished no case.
        return {"answers": list(map(answerer.give, cases))}

    async def health(_: bytes) -> messages.Health:
        return {"status": "ok", "policy": policy.fingerprint}

    async def counts(request: Request) -> Response:
        return metrics.response(request.headers.get("accept", ""))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with kept or nullcontext():
            yield

    # Requests may hold patients' values, so nothing about them is exported.
    app = FastAPI(docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY, lifespan=lifespan)
    for route in (decide, batch, explain, health):
        methods = ["GET", "HEAD"] if route is health else ["POST"]
        endpoint: Any = _Endpoint(route, max_bytes, metrics)
        app.add_route(f"/{route.__name__}", endpoint, methods, route.__name__)
    app.add_route("/metrics", counts, ["GET"], "metrics")
    app.add_middleware(_PastTheRouter, decide=_Endpoint(decide, max_bytes, metrics))
    app.add_middleware(Guard, allowed_hosts=hosts, max_bytes=max_bytes)
    add_openapi(app, policy, limits, max_bytes)
    return app


_NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}


class _PastTheRouter:
    """A shorter way to the busiest route. Middleware that is added later still comes first."""

    def __init__(self, app: ASGIApp, decide: ASGIApp) -> None:
        self._app, self._decide = app, decide

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_decide = scope.get("method") == "POST" and scope["path"] == "/decide"
        await (self._decide if is_decide else self._app)(scope, receive, send)


class _Endpoint:
    """From a body to JSON, in plain ASGI: FastAPI's own handling takes longer than a decision."""

    def __init__(
        self, respond: Callable[[bytes], Awaitable[Any]], max_bytes: int, metrics: Metrics
    ) -> None:
        self._respond, self._max_bytes, self._seconds = respond, max_bytes, metrics.seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        chunks, size, more = [], 0, True
        while more and size <= self._max_bytes:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
        started = time.perf_counter()
        if size > self._max_bytes:
            status, content = 413, messages.too_large(self._max_bytes)
        else:
            try:
                status, content = 200, await self._respond(b"".join(chunks))
            except CwcfError as error:
                status, content = 422, {"detail": str(error)}
        self._seconds(self._respond.__name__, status).observe(time.perf_counter() - started)
        await send_json(send, status, content)
