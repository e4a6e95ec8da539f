"""Run the service on uvicorn."""

import socket

import uvicorn
from fastapi import FastAPI

from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.threads import one_blas_thread


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise CwcfError(f"Can't listen on {host}, port {port}: {one_line(error)}.") from None
    # asyncio sets this only on sockets of its own making, and an answer is sent in two parts.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    """Until Ctrl-C or SIGTERM, after which the requests under way are finished."""
    config = uvicorn.Config(
        app,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    with one_blas_thread():
        uvicorn.Server(config).run([listener])
