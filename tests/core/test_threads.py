import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cwcf_ray.core.threads import blas_libraries, map_in_threads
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


def test_results_keep_their_order_and_few_items_are_taken_ahead():
    taken, second_is_done = [], threading.Event()

    def work(number):
        if number == 1:
            second_is_done.set()
        assert second_is_done.wait(60)
        return number

    numbers = (taken.append(number) or number for number in range(20))
    seen = [(result, len(taken)) for result in map_in_threads(work, numbers, 2)]
    assert seen == [(number, min(number + 3, 20)) for number in range(20)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("second", "error"), [(0, ZeroDivisionError), (1, ValueError)])
def test_the_first_error_in_the_items_order_ends_the_work(threads, second, error):
    before, results = (threading.active_count(), blas_libraries().info()), []
    with pytest.raises(error):
        results += map_in_threads(lambda n: 4 / n, map(int, [2, second, "x", 4]), threads)
    assert results == [2, 4][: 1 + second]
    assert (threading.active_count(), blas_libraries().info()) == before
