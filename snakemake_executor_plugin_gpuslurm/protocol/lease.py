"""Tells a live controller from a dead one, without file locks: those may be missing or local to one host."""

import json
import os
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..errors import UserError

RENEWAL_SECONDS = 10
LEASE_SECONDS = 120


class LeaseLost(UserError):
    pass


class Lease:
    """The file `lease` names the controller, and its modification time is the heartbeat.

    The file `released` says that the controller has ended, or that another run has taken over.
    """

    def __init__(self, directory: Path) -> None:
        self._path, self._released_path = directory / "lease", directory / "released"
        self._renewal_time = 0.0

    def acquire(self) -> None:
        pid = os.getpid()
        owner = {"host": socket.gethostname(), "namespace": _get_pid_namespace(), "pid": pid}
        self._path.write_text(json.dumps(owner | {"start_time": _get_start_time(pid)}))

    def renew(self) -> None:
        """Renew the lease if that is due. Raises LeaseLost if another run has taken over."""
        # The wall clock also runs while the machine is suspended.
        if abs(time.time() - self._renewal_time) < RENEWAL_SECONDS:
            return
        with suppress(OSError):  # The next call tries again.
            os.utime(self._path)
            if self._is_released():
                raise LeaseLost(
                    f"This run was unresponsive for over {LEASE_SECONDS} seconds, and another has taken over "
                    "its Slurm jobs. It stops, and leaves them running."
                )
            self._renewal_time = time.time()

    def release(self) -> None:
        with suppress(OSError):
            self._released_path.touch()

    def is_held(self) -> bool:
        """Return False only on proof that the controller is dead."""
        with suppress(OSError, ValueError):
            if self._is_released():
                return False
            is_alive = self._is_local_owner_alive()
            return self._read_heartbeat_age() < LEASE_SECONDS if is_alive is None else is_alive
        return self._path.parent.exists()

    def take_over(self, warn: Callable[[str], None]) -> bool:
        """Return whether the controller is dead, or now fenced. May wait for LEASE_SECONDS."""
        with suppress(OSError, ValueError):
            if self._is_local_owner_alive() is None and not self._is_released():
                heartbeat = self._read_heartbeat()
                deadline = time.monotonic() + LEASE_SECONDS - self._read_heartbeat_age()
                if (seconds := round(deadline - time.monotonic())) > 0:
                    host = json.loads(self._path.read_bytes())["host"]
                    warn(f"A run on {host} has these jobs. Waiting up to {seconds} s to see if it is alive.")
                while time.monotonic() < deadline:
                    time.sleep(0.5)
                    if self._read_heartbeat() != heartbeat:
                        return False
                self._released_path.touch()
                # The owner renews and then looks for `released`, so one of us sees the other.
                if self._read_heartbeat() != heartbeat:
                    self._released_path.unlink()
        return not self.is_held()

    def _is_released(self) -> bool:
        return self._released_path.name in os.listdir(self._path.parent)  # NFS caches a failed lookup.

    def _is_local_owner_alive(self) -> bool | None:
        """Return None if the controller's process cannot be seen from here."""
        owner = json.loads(self._path.read_bytes())
        if (owner["host"], owner["namespace"]) != (socket.gethostname(), _get_pid_namespace()):
            return None
        return bool(_get_start_time(owner["pid"]) == owner["start_time"])

    def _read_heartbeat(self) -> float:
        with self._path.open() as file:  # Opening it makes NFS fetch its attributes.
            return os.fstat(file.fileno()).st_mtime

    def _read_heartbeat_age(self) -> float:
        with tempfile.TemporaryFile(dir=self._path.parent) as probe:  # The file server's clock, not ours.
            return os.fstat(probe.fileno()).st_mtime - self._read_heartbeat()


def _get_pid_namespace() -> str:
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"


def _get_start_time(pid: int) -> str | None:
    """Return the start of process pid in clock ticks since boot, or None if it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        return None if state == "Z" else fields[18]
    return None
