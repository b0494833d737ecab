"""A virtual clock."""

import heapq
import itertools


class Clock:
    def __init__(self):
        self.now = 0.0
        self._timers, self._sequence = [], itertools.count()

    def call_later(self, delay, function, *args):
        heapq.heappush(self._timers, (self.now + delay, next(self._sequence), function, args))

    def call_at(self, time, function, *args):
        heapq.heappush(self._timers, (max(time, self.now), next(self._sequence), function, args))

    def advance(self, seconds, until=lambda: False):
        """Run the timers of the next seconds. Return True as soon as until() holds."""
        deadline = self.now + seconds
        while not until():
            if not self._timers or self._timers[0][0] > deadline:
                self.now = deadline
                return False
            self.now, _, function, args = heapq.heappop(self._timers)
            function(*args)
        return True
