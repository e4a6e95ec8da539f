"""Explain a case by playing it again, so that one which nobody asks about pays nothing."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from cwcf_ray.agents.one_row import OneRow
from cwcf_ray.agents.reasons import Reasons, Scores, reasons
from cwcf_ray.core.text import in_words, joined
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import States
from cwcf_ray.serving.cases.explanation import Belief, Explanation, Option, Step, Stop, Values
from cwcf_ray.serving.cases.live import CHARGED, Event, LiveCase
from cwcf_ray.serving.cases.saved import to_saved

_MOST_OPTIONS = 3
_UNEXPLORED = "the training records hardly ever have for such cases"
_USELESS = "had stopped telling anything when the policy was trained"


def explain(played: LiveCase) -> Explanation:
    case, events, first = played.own.blank(), list(played.own.events), []
    while events and not _takes_a_round(events[0]):
        first.append(_play(case, events))
    start = _belief(case)
    steps = []
    while events:
        steps.append(_step(case, events))
    decision, wanted = case.decision(), [reader.name for reader in case.wanted()]
    if wanted:
        waiting = f"The policy wants {', '.join(wanted)}."
        return Explanation(_values(first), start, steps, None, waiting, [], decision)
    row = case.row
    own = reasons(row.agent, row.encoded, row.states)
    stop, cause = _why_stop(row, own)
    answer = row.agent.spec.rule.reason(decision.label, decision.probabilities, decision.referred)
    # One that follows a rule has left out only what its rule asked for.
    barred = "" if own.scores is None or stop == "unexplored" else _left_out(row.states)
    reason = " ".join(filter(None, (cause, barred, _stranded(row.states), own.found, answer)))
    options = _best(own.scores or {}, row.states)
    return Explanation(_values(first), start, steps, stop, reason, options, decision)


def _step(case: LiveCase, events: list[Event]) -> Step:
    row, before, spent = case.row, _belief(case), case.states.spent.item()
    wanted = [reader.index for reader in case.wanted()]
    score, options, reason = None, [], "The policy didn't ask for it."
    if not _takes_a_round(events[0]):
        reason = "It came at no charge." if events[0].values else "It was ruled out."
    elif events[0].reader.index in wanted:
        reason, _, scores, _ = reasons(row.agent, row.encoded, row.states)
        score = (scores or {}).pop(tuple(sorted(wanted)), None)
        options = _best(scores or {}, row.states)
    played = [_play(case, events)]
    while events and case.awaited:
        played.append(_play(case, events))
    if empty := [event.reader.name for event in played if event.is_empty]:
        reason += f" {in_words(empty)} came back empty, which tells nothing."
    return Step(
        bought=[reader.name for reader, how, _ in played if how == "bought"],
        values=_values(played),
        unavailable=[reader.name for reader, _, values in played if not values],
        cost=float(f"{case.states.spent.item() - spent:.12g}"),
        reason=reason,
        score=score,
        runners_up=options,
        before=before,
        after=_belief(case),
    )


def _why_stop(row: OneRow, own: Reasons) -> tuple[Stop, str]:
    """A limit is the cause if it leaves no choice, or bars what the policy would otherwise buy."""
    now, names = row.states, row.states.prices.names
    rich = replace(now, hard_budget=None if now.hard_budget is None else np.inf)
    early = replace(now, rounds=np.zeros_like(now.rounds), waited=np.zeros_like(now.waited))
    supplied = replace(now, unavailable=now.unavailable & now.prices.free)
    over_budget = f"would exceed the hard budget of {now.hard_budget or 0:g}"
    too_late = f"would exceed the limit of {now.limits}"
    if not rich.on_sale().any():
        return "nothing_left", "Nothing was left to buy."
    if not rich.affordable().any():
        return "unexplored", f"Nothing else was left to buy. {_left_out(rich)}"
    if not now.affordable().any():
        return "hard_budget", f"Any further purchase {over_budget}."
    if not now.legal().any():
        return "round_limit", f"Any further purchase {too_late}."

    lifted: list[tuple[Stop, States, str]] = [
        ("hard_budget", rich, over_budget),
        ("round_limit", early, too_late),
        ("unavailable", supplied, "could not be had"),
    ]
    if now.prices.support:
        explored = PriceList(
            [f.model_copy(update={"unexplored": ()}) for f in now.prices.features],
            now.prices.forecasts,
        )
        lifted.append(("unexplored", replace(now, prices=explored), _UNEXPLORED))
    for stop, states, obstacle in lifted:
        wanted = row.agent.choose(row.encoded, states).purchases[0].tolist()
        if barred := [at for at in wanted if at != STOP and not now.legal()[0, at]]:
            why = _USELESS if now.prices.features[barred[0]].is_useless else obstacle
            return stop, f"The policy wanted {names[barred[0]]}, which {why}."
    return "rule" if own.scores is None else "not_worth_it", own.to_stop


def _left_out(states: States) -> str:
    barred = np.flatnonzero(states.on_sale() & ~states.affordable())
    names: dict[str, list[str]] = {}
    for feature in (states.prices.features[at] for at in barred):
        names.setdefault(_USELESS if feature.is_useless else _UNEXPLORED, []).append(feature.name)
    return " ".join(f"It could not buy {joined(own)}, which {why}." for why, own in names.items())


def _stranded(states: States) -> str:
    """What waits for a feature that can't be had."""
    prices, absent = states.prices, states.unavailable | states.prices.gone
    left = ~(states.known | absent)
    stranded = (left & ~prices.prerequisites.reachable(states.known, left))[0]
    if not stranded.any():
        return ""
    lacking = prices.prerequisites.with_earlier(stranded) & absent[0]
    names, causes = ([prices.names[at] for at in np.flatnonzero(m)] for m in (stranded, lacking))
    return f"It could not buy {joined(names)} without {joined(causes)}."


def _best(scores: Scores, states: States) -> list[Option]:
    options = []
    for features in sorted(scores, key=lambda each: -scores[each])[:_MOST_OPTIONS]:
        after = replace(states.take(np.array([0])), spent=np.zeros(1), hard_budget=None)
        for feature in features:
            after.buy(np.array([0]), np.array([feature]))
        names = [states.prices.names[feature] for feature in features]
        options.append(Option(names, after.spent.item(), scores[features]))
    return options


def _takes_a_round(event: Event) -> bool:
    return event.how in CHARGED and not event.reader.free


def _play(case: LiveCase, events: list[Event]) -> Event:
    reader, how, values = event = events.pop(0)
    case.record(reader, values, charged=how in CHARGED)
    return event


def _belief(case: LiveCase) -> Belief:
    decision = case.decision()
    return Belief(
        decision.label, decision.probabilities, decision.interval, decision.expected_losses
    )


def _values(events: list[Event]) -> Values:
    return {
        column.name: _readable(column, value)
        for reader, _, values in events
        for column, value in zip(reader.columns, values or (), strict=False)
    }


def _readable(column: Column, value: float) -> float | str | None:
    saved = to_saved(column, value)
    if isinstance(saved, float) and column.date_format:
        with suppress(OverflowError):
            moment = datetime(1970, 1, 1) + timedelta(seconds=round(saved * 86_400))
            return (moment.isoformat(" ") + "Z" * (column.clock == "zoned")).removesuffix(
                " 00:00:00"
            )
    return "(unseen)" if saved == "" else saved
