"""A process that owns a sandbox's directory and daemons, and removes both at EOF on its stdin.

The pipe closes however the parent exits, SIGKILL included. As a subreaper, this process also
inherits orphans: slurmstepd, and the background processes of jobs.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36


class DaemonSupervisor:
    """Starts the supervisor process, and sends requests to it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.root = Path(self._read_reply())

    def start_daemon(self, argv: list[str], env: dict[str, str], log: Path) -> int:
        print(json.dumps([argv, env, str(log)]), file=self._process.stdin, flush=True)
        return int(self._read_reply())

    def close(self) -> None:
        self._process.communicate()

    def _read_reply(self) -> str:
        assert self._process.stdout
        return str(self._process.stdout.readline().strip())


def become_subreaper() -> None:
    """Make orphaned descendants children of this process instead of init."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def terminate_descendants() -> None:
    while sum(map(_kill_process, psutil.Process().children(recursive=True))):
        _reap_children()


def _kill_process(process: psutil.Process) -> bool:
    """Return whether process was killed. That fails if it runs as another user, as under sudo."""
    with suppress(psutil.Error):
        process.kill()
        return True
    return False


def _serve_requests() -> None:
    become_subreaper()
    signal.signal(signal.SIGCHLD, _reap_children)
    # A signal to all of a user's processes must not terminate this one before its cleanup.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda *_: None)
    # Not TMPDIR: a socket's path must be short, and slurm.conf allows no spaces in paths.
    root = tempfile.mkdtemp(prefix="gpuslurm-sandbox-", dir="/tmp")
    try:
        os.chdir(root)
        os.write(1, f"{root}\n".encode())
        for line in sys.stdin:
            argv, env, log = json.loads(line)
            with open(log, "a") as output:
                daemon = subprocess.Popen(
                    argv, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
                )
            os.write(1, f"{daemon.pid}\n".encode())
    finally:
        terminate_descendants()
        shutil.rmtree(root)


def _reap_children(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve_requests()
