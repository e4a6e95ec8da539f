"""The small page that a result or a policy shows in a notebook. It needs no template library.

Each element carries its own style, so none reaches the rest of the notebook, and text keeps the
notebook's colour, so any theme suits it.
"""

import base64
import html
from collections.abc import Sequence

from cwcf_ray.core.frontier_chart import Chart, chart_image
from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import for_terminal

_PAGE = "max-width:46em;line-height:1.4;overflow-wrap:anywhere;text-align:left"
_TILE = "border:1px solid #8888;border-radius:6px;padding:.4em .7em;flex:1 1 9em"
_WARNING = "border-left:4px solid #e69f00;background:#e69f0022;padding:.3em .6em"


def notebook_page(
    title: str,
    tiles: Sequence[Sequence[str]] = (),
    lines: Sequence[str] = (),
    warnings: Sequence[str] = (),
    chart: Chart | None = None,
    tables: Sequence[TextTable] = (),
) -> str:
    """A tile is a name, a value and a detail."""
    row = "".join(map(_tile, tiles))
    parts = [
        _block(title, "font-size:1.15em;font-weight:bold"),
        f'<div style="display:flex;flex-wrap:wrap;gap:.5em;margin:.5em 0">{row}</div>',
        *map(_block, lines),
        *(_block(f"Warning: {line}", _WARNING) for line in warnings),
        _image(chart) if chart else "",
        *(_table(table) for table in tables if table.rows),
    ]
    # A notebook would typeset what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_PAGE}">{"".join(parts)}</div>'


def _text(text: str) -> str:
    return html.escape(for_terminal(text))


def _block(text: str, style: str = "") -> str:
    return f'<div style="margin:.4em 0;{style}">{_text(text)}</div>'


def _tile(tile: Sequence[str]) -> str:
    name, value, detail = map(_text, tile)
    return (
        f'<div style="{_TILE}"><div>{name}</div>'
        f'<div style="font-size:1.5em;font-weight:bold">{value}</div>'
        f'<div style="font-size:.85em">{detail}</div></div>'
    )


def _image(chart: Chart) -> str:
    if not (image := chart_image(chart)):
        return ""
    source = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    words = _text(f"{chart['y']} against cost")
    return f'<img alt="{words}" src="{source}" width="520" style="max-width:100%;height:auto">'


def _table(table: TextTable) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ("left" if header in table.words else "right" for header in table.headers)
        return "".join(
            f'<{tag} style="text-align:{side};padding:.2em .6em">{_text(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    body = "".join(f"<tr>{row('td', cells)}</tr>" for cells in table.rows)
    return (
        f'<details><summary style="cursor:pointer;display:list-item">{_text(table.title)}</summary>'
        '<div style="overflow-x:auto;overflow-wrap:normal"><table style="margin:.3em 0">'
        f"<thead><tr>{row('th', table.headers)}</tr></thead><tbody>{body}</tbody></table></div>"
        f"{_block(table.note) if table.note else ''}</details>"
    )
