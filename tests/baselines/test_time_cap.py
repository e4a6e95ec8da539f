import pytest

from cwcf_ray.baselines.time_cap import TimeCap, coarse_to_fine


@pytest.mark.parametrize(
    ("needed", "expected"), [((), (0, 1, 3, 5, 8, 10)), ((6, 7), (0, 1, 5, 6, 7, 10))]
)
def test_short_of_time_fewer_models_are_made_across_the_whole_range(monkeypatch, needed, expected):
    monkeypatch.setattr("cwcf_ray.baselines.time_cap._MODEL_SHARE", 1 / 6)
    clock = [0.0]
    monkeypatch.setattr("time.process_time", lambda: clock[0])
    cap, made = TimeCap(60), []
    for job, seconds in cap.schedule(range(11), needed):
        made.append((job, seconds))
        clock[0] += seconds
    assert made == [(job, 10) for job in expected] and cap.skipped == 5


@pytest.mark.parametrize("at_once", [1, 2, 4])
@pytest.mark.parametrize(("seconds", "made"), [(120, 12), (80, 8)])
def test_as_many_models_are_made_side_by_side_as_in_turn(monkeypatch, at_once, seconds, made):
    clock = [0.0]
    monkeypatch.setattr("time.process_time", lambda: clock[0])
    cap, running = TimeCap(seconds), []
    for job, _ in cap.schedule(range(12), is_done=lambda job: job not in running):
        running.append(job)
        if len(running) == at_once:
            clock[0] += 10 * at_once
            running.clear()
    assert (clock[0], cap.skipped) == (10 * made, 12 - made)


def test_short_of_time_the_jobs_that_were_done_span_the_range(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.process_time", lambda: clock[0])
    cap, done = TimeCap(60), []
    for job in cap.until(25, coarse_to_fine(range(7))):
        done.append(job)
        clock[0] += 10
    assert done == [3, 1, 5] and cap.skipped == 4
    assert sorted(coarse_to_fine(range(10))) == [*range(10)]
