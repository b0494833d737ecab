"""Records signals, and lets a process sleep until the next one."""

import os
import select
import signal


class SignalMonitor:
    def __init__(self, warning_signal: str | None) -> None:
        self.warning_signal = signal.Signals[f"SIG{warning_signal}"] if warning_signal else None
        self.received: set[int] = set()
        self._signals = [signal.SIGCHLD, signal.SIGTERM, *filter(None, [self.warning_signal])]
        self.open_wakeup_pipe()
        for number in self._signals:
            signal.signal(number, lambda received, _: self.received.add(received))

    @property
    def is_terminated(self) -> bool:
        """Whether Slurm is ending or requeueing the allocation."""
        return signal.SIGTERM in self.received

    def open_wakeup_pipe(self) -> None:
        """A forked process must call this, or it would share its parent's wakeups."""
        self._wakeup_fd, write_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)

    def wait_for_signal(self, timeout: float) -> None:
        if select.select([self._wakeup_fd], [], [], timeout)[0]:
            os.read(self._wakeup_fd, 4096)

    def restore_defaults(self) -> None:
        signal.set_wakeup_fd(-1)
        for number in self._signals:
            signal.signal(number, signal.SIG_DFL)
