import asyncio
import itertools

import pytest

from cwcf_ray import UNAVAILABLE, FetchError
from cwcf_ray.problem.states import RoundLimits
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of
from tests.serving.test_rounds import subset_policy

ROUND = {"fever", "glucose", "iron", "scan"}


@pytest.mark.parametrize("kind", KINDS)
def test_it_decides_as_classify_does(kind):
    policy, answers = policy_of(kind), clinic.ILL | {"iron": UNAVAILABLE}

    async def fetch(name):
        # The last of a round comes first.
        for _ in range(5 - clinic.PRICES.names.index(name)):
            await asyncio.sleep(0)
        return answers[name]

    async def fetch_round(names):
        return {name: answers[name] for name in names}

    for limits in ({}, {"known": {"fever": "yes"}, "unavailable": ["scan"]}, {"hard_budget": 11}):
        expected = vars(policy.classify(answers.get, **limits))
        for function, by_round in ((fetch, False), (fetch_round, True), (answers.get, False)):
            deciding = policy.classify_async(function, by_round=by_round, **limits)
            assert vars(asyncio.run(deciding)) == expected


def test_a_rounds_fetches_are_under_way_together():
    barrier = asyncio.Barrier(len(ROUND))

    async def fetch(name):
        await asyncio.wait_for(barrier.wait(), 10)
        return clinic.ILL[name]

    policy = subset_policy(RoundLimits(1))
    assert set(asyncio.run(policy.classify_async(fetch, known={"age": 30})).bought) == ROUND


@pytest.mark.parametrize("slip", [OSError("down"), "high"])
def test_a_failure_keeps_the_rest_of_the_round_and_buys_nothing_twice(slip):
    first, second = clinic.Fetch(clinic.ILL | {"glucose": slip}), clinic.Fetch(clinic.ILL)
    with pytest.raises(FetchError, match="glucose") as failure:
        asyncio.run(subset_policy(RoundLimits(1)).classify_async(first))
    decision = asyncio.run(failure.value.progress.run_async(second))
    assert (second.calls, decision.cost, decision.rounds) == (["glucose"], 62, 1)


def test_a_failed_batch_goes_on_when_awaited_even_twice_at_once(policy):
    cases = [clinic.ILL, clinic.WELL, clinic.FEVERISH]

    async def fetch(name, rows):
        for _ in range(next(delays)):
            await asyncio.sleep(0)
        return clinic.BatchFetch(cases)(name, rows)

    async def twice(batch):
        return await asyncio.gather(batch.run_async(fetch), batch.run_async(fetch))

    delays = itertools.cycle([1, 20])
    with pytest.raises(FetchError) as failure:
        policy.classify_batch(clinic.BatchFetch([{"age": 30}] * 3), 3)
    for decisions in asyncio.run(twice(failure.value.progress)):
        assert list(decisions) == [policy.classify(case.get) for case in cases]


def test_a_deadline_cancels_what_is_late_and_keeps_what_came():
    case = subset_policy(RoundLimits(1)).start(known={"age": 30})

    async def fetch(name):
        if name == "scan":
            await asyncio.Event().wait()
        return clinic.ILL[name]

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(case.run_async(fetch), 0.1))
    assert (case.next_features, case.decision().cost) == (["scan"], 12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("by_round", [False, True])
def test_classify_sends_a_coroutine_to_classify_async(policy, by_round):
    async def fetch(*_):
        return 1

    with pytest.raises(FetchError, match="classify_async"):
        policy.classify(fetch, by_round=by_round)
    with pytest.raises(FetchError, match="classify_async"):
        policy.classify_batch(fetch, 2, by_round=by_round)
