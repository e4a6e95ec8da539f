"""From trained networks to a calibrated policy for each λ and mean budget. No torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import RoundAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.training.fast.stopping.calibration import Calibration
from cwcf_ray.training.fast.stopping.curve import HeldOut

# The most validation rows that calibrate, and the most training rows.
CALIBRATION_ROWS = 100_000


class Networks(NamedTuple):
    # The one that the policies use. It is the validation part's, unless it learned from those rows.
    whole: FastAgent
    validation: HeldOut
    folds: Sequence[HeldOut] = ()
    may_fail: tuple[int, ...] = ()
    # Whether a policy may stop by another λ than its own.
    calibrate: bool = True

    def points(
        self,
        lambdas: Sequence[float],
        budgets: Sequence[float],
        widen: Callable[[FastAgent], FastAgent] = lambda agent: agent,
    ) -> list[OperatingPoint]:
        whole, validation, rounds = self.whole, self.validation, self.validation.rounds
        saw_validation = whole is not validation.agent
        parts = [validation, *(part._replace(rounds=rounds) for part in self.folds)]
        calibration = with_failures = Calibration(parts)
        if failing := self.may_fail:
            # A stopping λ that loses nothing on whole rows may give up on those with a gap.
            with_failures = Calibration([*parts, *(p._replace(failing=failing) for p in parts)])
        nominal = list(map(calibration.nearest, lambdas))
        settings = with_failures.for_lambdas(lambdas) if self.calibrate else nominal
        # The policy keeps a budget on the validation rows, and so does the member that reports it.
        also = [validation, validation._replace(agent=whole)] if saw_validation else []
        settings += calibration.for_mean_budgets(budgets, also)
        goals = [(lam, None) for lam in lambdas] + [(None, budget) for budget in budgets]
        distinct = sorted(set(settings))
        fitted = dict(zip(distinct, calibration.probabilities(distinct), strict=True))

        def finished(agent: FastAgent, at: int) -> Agent:
            stop_lambda, (temperature, bias) = calibration.stop_lambdas[at], fitted[at]
            agent = widen(
                replace(agent, stop_lambda=float(stop_lambda), temperature=temperature, bias=bias)
            )
            return RoundAgent(agent.spec, agent.encoding, agent, rounds) if rounds else agent

        # Points with one setting share their agent, which is then scored only once.
        agents = {at: finished(whole, at) for at in distinct}
        held_out = {at: finished(validation.agent, at) for at in distinct if saw_validation}
        return [
            OperatingPoint(agents[at], lam, budget, held_out=held_out.get(at))
            for at, (lam, budget) in zip(settings, goals, strict=True)
        ]
