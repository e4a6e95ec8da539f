"""`cwcf export`."""

from typing import Annotated

import typer

from cwcf_ray.cli.policy_options import say


def command(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A gated policy's file.")],
    out: Annotated[str, typer.Option("--out", metavar="FILE.onnx", help="Where it goes.")],
) -> None:
    """Write a gated policy's cheap network and rule as one ONNX model.

    \b
    Example:
      cwcf export gate-run/policies/api-p0.3-r1e-05-s0.safetensors --out gate.onnx
    """
    from cwcf_ray.gating.loading import export_gated

    export_gated(policy, out)
    say(f"Wrote {out}")
