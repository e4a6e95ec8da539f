import threading

import pytest

from cwcf_ray.core.spare_cores import borrowing, side_by_side


def test_with_nothing_to_borrow_from_it_starts_no_thread():
    assert set(side_by_side(lambda _: threading.get_ident(), range(3))) == {threading.get_ident()}


@pytest.mark.parametrize(("spare", "at_once"), [(0, 1), (1, 2), (50, 4)])
def test_it_runs_one_more_piece_than_there_are_spare_cores_and_keeps_their_order(spare, at_once):
    together, running, most = threading.Barrier(at_once), set(), []

    def work(item):
        running.add(item)
        together.wait(timeout=60)
        most.append(len(running))
        together.wait(timeout=60)
        running.remove(item)
        return -item

    with borrowing(lambda: spare):
        assert list(side_by_side(work, range(8))) == [-item for item in range(8)]
    assert max(most) == at_once


def test_a_core_that_falls_idle_is_used_before_the_running_piece_ends():
    begun, second = threading.Event(), threading.Event()
    answers = iter([0])

    def work(item):
        (second if item else begun).set()
        return second.wait(timeout=60)

    with borrowing(lambda: next(answers, 1)):
        assert list(side_by_side(work, range(2))) == [True, True]


def test_an_error_comes_in_its_turn():
    with borrowing(lambda: 3):
        results = side_by_side(lambda item: 1 / item, [2, 1, 0, 4])
        assert [next(results), next(results)] == [0.5, 1]
        with pytest.raises(ZeroDivisionError):
            next(results)
