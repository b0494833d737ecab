"""Paces a run's sbatch calls while Slurm rejects them for a temporary reason."""

import math
from collections import deque
from collections.abc import Hashable

MAX_BACKOFF_SECONDS = 30
# Slurm counts a job against a submit limit until its epilog has ended.
RELEASE_DELAY_SECONDS = 0.5


class SubmitThrottle:
    """One backoff for the whole run. A scope is a set of queues; those that rejected nothing stay open.

    A blocked scope gets one submission for each of our jobs that ends, and reopens when the backoff expires.
    """

    def __init__(self) -> None:
        self._free_slots: dict[Hashable, int] = {}
        self._reopened: set[Hashable] = set()
        self._release_times: deque[float] = deque()
        self._backoff_seconds, self._retry_time = 0, math.inf

    @property
    def is_blocking(self) -> bool:
        return bool(self._free_slots)

    @property
    def next_update_time(self) -> float:
        return min(self._retry_time, next(iter(self._release_times), math.inf))

    def get_free_slots(self, scope: Hashable) -> float:
        return self._free_slots.get(scope, math.inf)

    def update(self, now: float) -> None:
        if now >= self._retry_time:
            self._reopened, self._retry_time = set(self._free_slots), math.inf
            self._free_slots.clear()
            self._release_times.clear()
        while self._release_times and self._release_times[0] <= now:
            self._release_times.popleft()
            self._add_slots(1)

    def record_rejection(self, scope: Hashable, now: float) -> None:
        if self._free_slots.get(scope):  # A slot was released, and is probably about to show.
            self._backoff_seconds, self._retry_time = 0, math.inf
        self._free_slots[scope] = 0
        if self._retry_time == math.inf:
            self._backoff_seconds = min(2 * self._backoff_seconds or 1, MAX_BACKOFF_SECONDS)
            self._retry_time = now + self._backoff_seconds

    def record_submission(self, scope: Hashable, job_count: int) -> None:
        if scope in self._reopened and scope not in self._free_slots:
            self._reopened.remove(scope)
            self._backoff_seconds = 0
        self._add_slots(-job_count)

    def record_job_end(self, now: float) -> None:
        if self.is_blocking:
            self._release_times.append(now + RELEASE_DELAY_SECONDS)

    def _add_slots(self, count: int) -> None:
        """Every blocked scope is affected, since one limit may span them all."""
        self._free_slots = {scope: max(slots + count, 0) for scope, slots in self._free_slots.items()}
