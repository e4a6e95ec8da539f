from concurrent.futures import ThreadPoolExecutor

import numpy as np

from cwcf_ray.core.threads import blas_libraries
from tests.serving import clinic


def test_prediction_uses_one_blas_thread_and_leaves_the_users_code_alone(policy, monkeypatch):
    blas, seen = blas_libraries(), {"policy": set(), "fetch": set()}
    cases, usual = [clinic.ILL] * 4, type(policy.agent).choose

    def note(where):
        seen[where] |= {library["num_threads"] for library in blas.info()}

    def choose(agent, *arguments):
        note("policy")
        return usual(agent, *arguments)

    def fetch(name, rows):
        note("fetch")
        return clinic.BatchFetch(cases)(name, rows)

    monkeypatch.setattr(type(policy.agent), "choose", choose)
    with blas.limit(limits=2):
        policy.classify_batch(fetch, len(cases))
        assert seen == {"policy": {1}, "fetch": {2}}


def test_threads_that_predict_at_once_leave_the_limit_as_they_found_it(policy):
    def costs(_):
        return policy.classify_batch(clinic.BatchFetch([clinic.ILL] * 4), 4).costs

    before = blas_libraries().info()
    with ThreadPoolExecutor(4) as pool:
        assert np.ptp(list(pool.map(costs, range(60)))) == 0
    assert blas_libraries().info() == before
