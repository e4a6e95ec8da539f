"""Score a policy on labelled rows or a log, and compare it with another."""

import os
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.log.reading import is_log, read_log
from cwcf_ray.report.evaluation import EvaluationReport
from cwcf_ray.report.watching import WatchReport
from cwcf_ray.serving.evaluation.request import Request
from cwcf_ray.serving.evaluation.roles import trained_roles
from cwcf_ray.serving.files.batches import Spread
from cwcf_ray.serving.log.running import running_policy
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.watching.watch import watch
from cwcf_ray.settings.evaluate import EvaluateSettings


def evaluate(
    policy: Policy | str | os.PathLike[str],
    rows: Any,
    *,
    labels: Any = None,
    against: Policy | str | os.PathLike[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """What `cwcf evaluate --json` prints.

    `rows` is a log's folder, a file or a table. `labels` is a file or a table of late labels, which
    the column `id` matches to their cases. `settings` are the command's other options:
    `evaluate("new-run", "log", labels="labels.csv", id="payment", against="old-run")`.
    """
    source = policy.source if isinstance(policy, Policy) else os.fspath(policy)
    other = None if against is None else as_policy(against)
    given = EvaluateSettings.parse(settings)
    return report_on(as_policy(policy), source, rows, labels, other, given).as_json()


def as_policy(source: Any, recipe: Any = None) -> Policy:
    """A log's folder stands for the policy that answered its latest case."""
    if isinstance(source, Policy):
        return source
    if is_log(source):
        return running_policy(read_log(source), recipe)
    return Policy.load(source, recipe=recipe)


def report_on(
    policy: Policy,
    source: str,
    rows: Any,
    labels: Any,
    against: Policy | None,
    settings: EvaluateSettings,
    spread: Spread | None = None,
) -> EvaluationReport | WatchReport:
    """`source` is where the policy was loaded from."""
    if labels is None and is_log(rows):
        if against or settings.where or settings.subgroup or settings.id:
            raise CwcfError(
                "On a log, --against, --where, --subgroup and --id need its cases' labels. "
                "Give them with --labels FILE."
            )
        return WatchReport(policy, read_log(rows))
    if settings.weight_column and settings.unweighted:
        raise CwcfError("Give either --weight-column or --unweighted, not both.")
    if settings.group_column and settings.independent_rows:
        raise CwcfError("Give either --group-column or --independent-rows, not both.")
    trained = trained_roles(policy.facts, source)
    findings = Request(policy, rows, labels, settings, trained, against, spread).run()
    if (log := findings.log) is not None:
        # Only a policy that wrote to the log can be held to its own validation rows.
        writers = log.cases["policy"].unique().to_pylist()
        wrote = (own for own in (policy, against) if own and own.fingerprint in writers)
        findings.warnings.extend(watch(next(wrote, policy), log).warnings)
    return EvaluationReport(policy, findings)
