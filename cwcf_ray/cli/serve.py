"""`cwcf serve`: a policy over HTTP."""

import ipaddress
from contextlib import suppress
from typing import Annotated, Any

import typer

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import with_options


@with_options("choice", options.POLICY_OPTIONS)
def command(
    source: options.PolicySource,
    choice: dict[str, Any],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")
    ] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    max_bytes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The largest body (a million).")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A proxy's host name, or * for any. May be repeated."),
    ] = None,
    log: options.Log = None,
    explore: Annotated[
        float,
        typer.Option(metavar="SHARE", help="With --log: order everything for this share of ids."),
    ] = 0.0,
) -> None:
    """Answer over HTTP what to buy next for a case, and what the decision is.

    It keeps nothing between requests. Its own page describes the routes and the features.

    \b
    Examples:
      cwcf serve runs/clinic --mean-budget 25
      cwcf serve runs/clinic --log clinic-log --explore 0.03
      curl localhost:8000/decide --json '{"values": {"age": 61}}'
    """
    from cwcf_ray.serving.service.app import MAX_BYTES, make_app
    from cwcf_ray.serving.service.server import listen, run

    policy, withheld, hard_budget = options.load_policy(source, choice)
    how: dict[str, Any] = {"unavailable": withheld, "hard_budget": hard_budget}
    how |= {"log": log, "explore": explore}
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        given, (host, port) = host, listener.getsockname()[:2]
        is_private = ipaddress.ip_address(host).is_loopback
        # It answers to the name that it listens on and, once others are let in, to any.
        names = [*(allow_host or ([] if is_private else ["*"])), *({given} - {host, ""})]
        app = make_app(policy, **how, max_bytes=max_bytes or MAX_BYTES, allowed_hosts=names)
        if not is_private:
            options.note("warning: other machines can connect, with no password or encryption.")
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        print(f"Serving at http://{address} until Ctrl-C.", flush=True)
        run(app, listener)
