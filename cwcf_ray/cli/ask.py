"""`cwcf ask`: lead a person through one case."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cwcf_ray.cli import policy_options as options
from cwcf_ray.cli.options import with_options
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, for_terminal
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.outputs import writable

if TYPE_CHECKING:
    from cwcf_ray.data.schema import Column
    from cwcf_ray.serving.cases.case import Case
    from cwcf_ray.serving.cases.decision import Decision
    from cwcf_ray.serving.policy import Policy

_HELP = (
    "Type a value, or /skip if it can't be had, /missing if it came back empty, /stop to decide, "
    "/why for the steps so far."
)
_MOST_CHOICES_SHOWN = 12


@with_options("choice", options.POLICY_OPTIONS)
def command(
    source: options.PolicySource,
    choice: dict[str, Any],
    known: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A value known at no charge.")
    ] = None,
    case_file: Annotated[
        str | None,
        typer.Option("--case", metavar="FILE", help="Save each answer here, and resume from it."),
    ] = None,
    why: Annotated[bool, typer.Option("--why", help="Explain each step at the end.")] = False,
) -> None:
    """Ask for one case's features, one at a time, until the policy decides.

    \b
    Examples:
      cwcf ask policy.safetensors --why
      cwcf ask runs/clinic --mean-budget 25 --known age=61 --case patient-17.json
    """
    from cwcf_ray.data.cells.spellings import split_pairs

    policy, withheld, hard_budget = options.load_policy(source, choice)
    names = {*policy.prices, *(name for names in policy.columns.values() for name in names)}
    given = split_pairs(known or [], "--known", list(names))
    saved = RunFolder(case_file) if case_file else None
    case = policy.start(known=given, unavailable=withheld, hard_budget=hard_budget)
    if saved and saved.exists():
        case, stated = policy.resume(saved.read("")), case
        if other := _difference(stated, case, hard_budget is not None):
            raise CwcfError(
                f"The case in {saved} was begun with another {other}. Leave that out to go on "
                "with it, or name a new file."
            )
    options.say(_HELP)
    announced: set[str] = set()
    try:
        while True:
            if saved:
                writable(saved).write("", case.to_json())
            _announce_round(case, announced)
            if not _take_step(policy, case):
                break
    except (EOFError, KeyboardInterrupt):
        options.say()
        hint = f"It is saved in {saved}." if saved else "--case FILE keeps the answers."
        raise CwcfError(f"The case is not finished. {hint}") from None
    if why:
        print(f"\n{case.explain()}")
    _show(policy, case.decision())


def _difference(stated: "Case", saved: "Case", has_budget: bool) -> str | None:
    """An option that the saved case doesn't bear out, as when it is another patient's."""
    new, old = (json.loads(case.to_json()) for case in (stated, saved))
    for step in new["steps"]:
        if step not in old["steps"]:
            return f"{'--known' if step['values'] else '--withhold'} for {step['feature']!r}"
    return "--hard-budget" if has_budget and new["hard_budget"] != old["hard_budget"] else None


def _announce_round(case: "Case", announced: set[str]) -> None:
    features = case.next_features
    if len(features) > 1 and not announced.issuperset(features):
        options.say(f"Order together: {', '.join(features)}")
        announced.update(features)


def _take_step(policy: "Policy", case: "Case") -> bool:
    """Ask for the next feature. False when it is time to decide."""
    feature = case.next_feature
    if feature is None:
        return False
    options.say(f"Next: {feature}, at a cost of {case.price(feature):g}")
    answers: dict[str, str | None] = {}
    for column in policy.readers.named(feature).columns:
        while (text := _read_value(column)) == "/why":
            print(case.explain())
        if text == "/stop":
            return False
        if text == "/skip":
            case.skip(feature)
            return True
        answers[column.name] = None if text == "/missing" else text
    case.give(feature, answers)
    return True


def _read_value(column: "Column") -> str:
    """Ask until the answer is a command or can be read. A person must type an odd one twice."""
    from cwcf_ray.data.cells.values import convert
    from cwcf_ray.serving.cases.decision import FLAGS, is_odd

    shown = 0 < len(column.categories) <= _MOST_CHOICES_SHOWN
    prompt = (
        f"  {column.name} ({', '.join(column.categories)}): " if shown else f"  {column.name}: "
    )
    doubted = None
    while True:
        try:
            text = input(for_terminal(prompt)).strip()
        except UnicodeDecodeError as error:
            raise CwcfError(
                f"An answer is not in the terminal's encoding, {error.encoding}. "
                "Set LANG or PYTHONIOENCODING to the one that it is typed in."
            ) from None
        if text in ("/skip", "/missing", "/stop", "/why"):
            return text
        if not text or (text.startswith("/") and text not in column.categories):
            options.say(f"  {_HELP}")
            continue
        try:
            value = convert(column, text)
        except CwcfError as error:
            options.say(f"  {error}")
            continue
        if text == doubted or not sys.stdin.isatty() or not is_odd(column, value):
            return text
        options.say(f"  {text}: {FLAGS[column.kind]}. Type it again to keep it.")
        doubted = text


def _show(policy: "Policy", decision: "Decision") -> None:
    from cwcf_ray.serving.cases.explanation import decimals_for

    options.say()
    if decision.interval:
        low, high = decision.interval
        places = decimals_for(decision.interval)
        coverage = 100 * (policy.agent.spec.task.coverage or 0)
        options.say(f"Decision: {decision.label:,.{places}f}")
        options.say(f"  {coverage:g}% interval: {low:,.{places}f} to {high:,.{places}f}")
    elif decision.referred:
        options.say(f"Decision: refer to a person. The best guess is {decision.label}.")
    else:
        options.say(f"Decision: {decision.label}")
    ranked = sorted(decision.probabilities.items(), key=lambda entry: -entry[1])
    for label, probability in ranked[:_MOST_CHOICES_SHOWN]:
        options.say(f"  {probability:6.1%}  {label}")
    ranked = sorted((decision.expected_losses or {}).items(), key=lambda entry: entry[1])
    for label, loss in ranked[:_MOST_CHOICES_SHOWN]:
        options.say(f"  {label}: an expected loss of {loss:,.4g}")
    options.say(f"Bought: {', '.join(decision.bought) or 'nothing'}")
    options.say(f"Cost: {decision.cost:g}")
    if decision.latency is not None:
        options.say(f"Latency: {decision.latency:g}, in {counted(decision.rounds, 'round')}")
    for column, flag in decision.flags.items():
        options.say(f"warning: {column}: {flag}")
