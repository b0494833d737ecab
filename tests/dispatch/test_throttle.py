"""The throttle against a model of a submit limit, on a virtual clock."""

import heapq
import random

import pytest

from snakemake_executor_plugin_gpuslurm.dispatch.throttle import MAX_BACKOFF_SECONDS, SubmitThrottle


def simulate_submissions(job_seconds, limit, reject_until=0):
    """Return the time of each sbatch call, and of each accepted one."""
    throttle, waiting, end_times, now = SubmitThrottle(), list(job_seconds), [], 0
    call_times, accept_times = [], []
    while waiting:
        throttle.update(now)
        while waiting and throttle.get_free_slots("scope"):
            call_times.append(now)
            if now < reject_until or len(end_times) >= limit:
                throttle.record_rejection("scope", now)
            else:
                throttle.record_submission("scope", 1)
                heapq.heappush(end_times, now + waiting.pop())
                accept_times.append(now)
        now = min([throttle.next_update_time, *end_times[:1]])
        while end_times and end_times[0] <= now:
            throttle.record_job_end(heapq.heappop(end_times))
    return call_times, accept_times


@pytest.mark.parametrize("seed", range(50))
def test_slots_are_refilled_within_a_second_with_few_rejected_calls(seed):
    rng = random.Random(seed)
    limit, max_seconds = rng.randint(1, 20), rng.choice([2, 20, 600])
    job_seconds = [rng.uniform(0.1, max_seconds) for _ in range(200)]
    call_times, accept_times = simulate_submissions(job_seconds, limit)
    assert accept_times[-1] <= sum(seconds + 1 for seconds in job_seconds) / limit
    assert len(call_times) <= 2 * len(accept_times) + 6 + accept_times[-1] / MAX_BACKOFF_SECONDS


def test_an_hour_of_rejections_costs_two_calls_a_minute():
    call_times, [accept_time] = simulate_submissions([1], limit=1, reject_until=3600)
    assert len(call_times) <= 126
    assert accept_time <= 3600 + MAX_BACKOFF_SECONDS


def test_a_scope_that_rejected_nothing_is_not_throttled():
    throttle = SubmitThrottle()
    throttle.record_rejection("gpu", now=0)
    assert (throttle.get_free_slots("gpu"), throttle.get_free_slots("cpu") > 1000) == (0, True)
