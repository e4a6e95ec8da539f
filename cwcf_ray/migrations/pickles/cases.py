"""An old `Case`, `Batch` or `Decisions` opens as one of these, and then becomes today's."""

import json
from typing import Any

import numpy as np

from cwcf_ray.agents.policy_file import StoredSpec
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.migrations.pickles.policies import policy_of, spec_of
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.serving.cases import batch, case, decision
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.saved import to_saved


class Case(case.Case):
    def __setstate__(self, state: dict[str, Any]) -> None:
        policy, events = policy_of(state["_row"].agent), state["_steps"]
        policy.fingerprint = state["_fingerprint"]
        if isinstance(events, dict):
            events = [(at, *event) for at, event in events.items()]
        steps = [
            {"feature": r.name, "how": how, "values": list(map(to_saved, r.columns, values))}
            for at, how, values in events
            for r in [policy.readers.all[at]]
        ]
        saved = {"policy": policy.fingerprint, "hard_budget": state["_states"].hard_budget}
        _become(self, policy.resume(json.dumps({"version": 2, "steps": steps, **saved})))


class Batch(batch.Batch):
    def __setstate__(self, state: dict[str, Any]) -> None:
        agent, states = (state.get(name) or state[f"_{name}"] for name in ("agent", "states"))
        arrays = {name: state[f"_{name}"] for name in ("values", "fetched_free", "purchases")}
        # f3cbdc5 bought one feature in a round, and knew no latencies.
        arrays |= {"rounds": (arrays["purchases"] != STOP).sum(axis=1), "waited": 0 * states.spent}
        arrays["round_rows"], arrays["round"] = state.get("_round") or batch.NO_ROUND
        limits = Limits.of(policy_of(agent), hard_budget=states.hard_budget)
        _become(self, batch.Batch.resume(limits, arrays | vars(states)))


class Decisions(decision.Decisions):
    def __setstate__(self, state: dict[str, Any]) -> None:
        spec = StoredSpec.model_validate(spec_of(state.get("spec") or state["_terms"])).spec({})
        outcomes = Outcomes(**vars(state.get("outcomes") or state["_outcomes"]))
        free, odd = state["_fetched_free"], state["_odd"]
        new = decision.Decisions.of(spec, outcomes, np.zeros(odd.shape, np.float32), free, free)
        new.odd = odd
        _become(self, new)


def _become(old: object, new: object) -> None:
    old.__class__ = type(new)
    vars(old).update(vars(new))
