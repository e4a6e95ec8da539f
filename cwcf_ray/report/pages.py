"""What both reports share: their templates, and that users' text in them stays text."""

import base64
from functools import cache
from typing import Any

import jinja2

from cwcf_ray.core.text import counted, for_terminal, joined, percent, rounded


def render_page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cwcf_ray.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup that macros return is kept; any other text has its control characters spelt out.
        finalize=lambda value: for_terminal(value) if type(value) is str else value,
    )
    environment.filters |= {f.__name__: f for f in (counted, joined, percent, rounded)}
    return environment


def data_url(image: bytes, kind: str) -> str | None:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}" if image else None
