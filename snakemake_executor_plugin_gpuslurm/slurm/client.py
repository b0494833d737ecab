"""Starts Slurm's clients in an environment that cannot redirect them."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..errors import UserError
from .environment import get_job_environment, hide_client_defaults

TIMEOUT_SECONDS = 60
_running_clients: set[subprocess.Popen[str]] = set()


class SlurmError(Exception):
    """A client failed or gave no answer. The text is Slurm's own."""


class NoReplyError(SlurmError):
    pass


def run_client(
    *argv: str, env: Mapping[str, str] | None = None, timeout: float = TIMEOUT_SECONDS
) -> subprocess.CompletedProcess[str]:
    """Run argv with env added to the environment that a job inherits. Raises SlurmError on failure."""
    with _start_client(argv, hide_client_defaults(get_job_environment() | dict(env or {}))) as client:
        _running_clients.add(client)
        try:
            out, error = client.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise NoReplyError(f"{argv[0]} gave no answer in {timeout:g} seconds") from None
        finally:
            _running_clients.discard(client)
            _kill_client(client)
    if client.returncode < 0:
        raise NoReplyError(f"{argv[0]} was killed")
    if client.returncode:
        raise SlurmError(error.strip() or out.strip() or f"{argv[0]} ended with {client.returncode}")
    return subprocess.CompletedProcess(argv, 0, out, error)


def kill_clients() -> None:
    """Kill the clients that other threads are waiting for."""
    for client in list(_running_clients):
        _kill_client(client)


def _start_client(argv: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # Ctrl-C must not cut off a reply that names a job.
        )
    except FileNotFoundError:
        raise UserError(
            f"Slurm's {argv[0]} is not on the PATH. Run this on a cluster's login node, "
            "or on a stand-in: gpuslurm sandbox --site NAME -- COMMAND"
        ) from None


def _kill_client(client: subprocess.Popen[str]) -> None:
    if client.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(client.pid, signal.SIGKILL)  # A site's wrapper script has children.


def on_cluster(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []
