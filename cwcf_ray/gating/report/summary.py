"""Write a gating run's table, figures and report from whichever trials have finished."""

import io
from dataclasses import dataclass
from functools import partial

from rich.console import Console

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.tables import print_table
from cwcf_ray.gating.report import plots
from cwcf_ray.gating.report.headline import headlines, recommend, recommendation
from cwcf_ray.gating.report.rows import (
    GateRow,
    as_csv,
    as_table,
    best_gates,
    chosen_rows,
    share_warnings,
    with_margin,
)
from cwcf_ray.gating.training.results import read_results
from cwcf_ray.report.pages import data_url, render_page
from cwcf_ray.report.plots import render
from cwcf_ray.settings.gate import KEEP_SCORE, METHODS
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest

TABLE, PLOT, REPORT = "gating.csv", "gating.png", "report.html"


@dataclass(frozen=True)
class GateSummary:
    folder: str
    report: str
    # The teacher; then for each size, the cheap policy alone and each budget's methods.
    rows: tuple[GateRow, ...]
    warnings: tuple[str, ...]
    cpu_seconds: float
    keep_score: float = KEEP_SCORE

    @property
    def recommended(self) -> GateRow | None:
        return recommend(self.rows, self.keep_score)

    @property
    def recommendation(self) -> str:
        return recommendation(self.rows, self.keep_score)

    @property
    def policy(self) -> str | None:
        """The recommended policy's file, for `load_gated`. None if the teacher should play."""
        name = self.recommended.policy if self.recommended else None
        return name and RunFolder(self.folder).location(name)

    @property
    def headlines(self) -> list[str]:
        return headlines(self.rows)

    def __str__(self) -> str:
        text = io.StringIO()
        print_table(Console(file=text, force_jupyter=False), as_table(self.rows))
        lines = [line.rstrip() for line in text.getvalue().strip("\n").splitlines()]
        notes = [*self.headlines, *(f"warning: {warning}" for warning in self.warnings)]
        paragraphs = "\n".join(lines), "\n".join(notes), self.recommendation
        return "\n\n".join(filter(None, paragraphs))


def summarise_gating(folder: RunFolder) -> GateSummary:
    manifest, results = Manifest.load(folder), read_results(folder)
    if not results:
        raise CwcfError(f"No trial in {folder} has finished. The same command resumes them.")
    rows = chosen_rows(results)
    capped = manifest.identity.get("cap")
    warnings = share_warnings([row for row in rows if row.share > row.budget or not capped])
    if unfinished := len(manifest.trials) - len(results):
        warnings.append(f"{unfinished} of {len(manifest.trials)} trials have not finished.")
    cpu_seconds = sum(result.cpu_seconds for result in results)
    places = folder.location(), folder.location(REPORT)
    keep_score = manifest.kept.get("keep_score", KEEP_SCORE)
    summary = GateSummary(*places, tuple(rows), tuple(warnings), cpu_seconds, keep_score)
    folder.write(TABLE, as_csv(results, rows))
    quality = render(partial(plots.quality_figure, rows))
    folder.write(PLOT, quality)
    folder.write(REPORT, _page(summary, manifest, quality))
    return summary


def _page(summary: GateSummary, manifest: Manifest, quality: bytes) -> str:
    rows, images = summary.rows, {"quality": quality}
    points = [row for row in rows if row.method in METHODS]
    timings = [result.timings for row in points for result in row.results]
    if points:
        images["savings"] = render(partial(plots.savings_figure, rows))
    if summary.recommended:
        draw = partial(plots.trade_off_figure, rows, summary.recommended, summary.keep_score)
        images["trade_off"] = render(draw)
    traced = _gate_to_show(points)
    if traced and (trace := traced.results[0].trace):
        images["trace"] = render(partial(plots.trace_figure, trace))
    return render_page(
        "gate_report.html",
        title=f"Gating: {manifest.kept.get('name', 'a teacher')}",
        summary=summary,
        table=as_table(rows),
        with_margin=with_margin,
        points=points,
        costs={row.size: row.results[0].cheap_cost for row in rows[1:] if row.size != "repeat"},
        traced=traced,
        batch=timings[0][0].batch if timings else None,
        settings=manifest.identity,
        images={name: data_url(image, "png") for name, image in images.items() if image},
    )


def _gate_to_show(points: list[GateRow]) -> GateRow | None:
    """The gate that did best in calibration, at the budget nearest to 0.3."""
    gates = (row for row in best_gates(points) if 0 < row.budget < 1)
    return min(gates, key=lambda row: abs(row.budget - 0.3), default=None)
