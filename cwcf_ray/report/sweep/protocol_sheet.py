"""The protocol as a sheet that stands alone: where it is from, how it does, and its cautions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cwcf_ray.report.cautions import OF_A_SWEEP, cautions
from cwcf_ray.report.subgroups import Breakdown
from cwcf_ray.report.sweep.flowchart import Node, Type
from cwcf_ray.report.sweep.origin import origin
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.records import Records
from cwcf_ray.report.sweep.simpler import against_recommended
from cwcf_ray.report.sweep.warnings import plain_warnings
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import Point

_OF_THE_PROTOCOL = OF_A_SWEEP._replace(policy="protocol")
# A heading takes about the room of so many lines.
_HEADING = 3


@dataclass(frozen=True)
class ProtocolSheet:
    analysis: Analysis
    profile: Profile

    @property
    def point(self) -> Point:
        return self.profile.point

    @property
    def title(self) -> str:
        problem = self.analysis.problem
        return f"{problem.name}: a protocol for {problem.words.task.job.subject}"

    @cached_property
    def origin(self) -> str:
        protocol = self.point.trial.protocol
        return origin(self.analysis, self.point, protocol.made if protocol else None)

    @cached_property
    def figures(self) -> list[str]:
        cost, saving, *others = self.profile.tiles()
        tiles = [f"{cost.name} {cost.value}", f"{saving.name.lower()} {saving.value}"]
        tiles += [f"{t.name[0].lower()}{t.name[1:]} {t.value} ({t.detail})" for t in others]
        standing = "It is the run's recommended policy."
        if self.point is not self.analysis.recommendation.point:
            standing = against_recommended(self.analysis, self.point)
        return [f"{'; '.join(tiles)}.", " ".join([standing, *self.profile.terms()])]

    @cached_property
    def cautions(self) -> list[str]:
        """Its own, and then the run's, as it was distilled from the recommended policy."""
        return list(dict.fromkeys(self._cautions()))

    @cached_property
    def first(self) -> Node:
        protocol = self.point.trial.protocol
        assert protocol and protocol.first
        return Node.of(self.analysis.problem, protocol.first)

    @property
    def key(self) -> str:
        """How to read it. It speaks only of what this chart has."""
        problem, questions = self.analysis.problem, [node for node in self.first if node.branches]
        lines = ["Start at the top, and get a feature only when a box says so."]
        lines += ["Prices are in brackets."] * any(node.get for node in questions)
        if any(node.note for node in questions):
            lines.append("If a box's answer for no result, or for no feature, applies, stop there.")
        if any("*" in reply for node in questions for reply, _ in node.branches):
            lines.append("* With no value, go this way, unless the box says otherwise.")
        lines.append(f"Figures and counts are of the {problem.rows[2]:,} test cases.")
        return " ".join([*lines, problem.words.protocol_note]).strip()

    @cached_property
    def type(self) -> Type:
        beside = [*[self.title] * _HEADING, self.origin, *self.figures, *self.cautions, self.key]
        return self.first.printed(beside + ["Cautions"] * bool(self.cautions))

    def _cautions(self) -> Iterator[str]:
        analysis, problem, result = self.analysis, self.analysis.problem, self.point.result
        yield from cautions(problem, result, _OF_THE_PROTOCOL)
        told = cautions(problem, result, OF_A_SWEEP)
        yield from (line for line in plain_warnings(analysis) if line not in told)
        yield from problem.warnings
        yield from Breakdown.of(analysis, self.point).differences()
        if records := Records.of(analysis):
            yield records.assumption
