"""Lets Snakemake exit without waiting for its scheduler's timers."""

from threading import Thread
from typing import Any

from .patches import declare_patch


@declare_patch(
    "snakemake.scheduling.job_scheduler:JobScheduler._schedule_reevalutation(self, delay)", is_optional=True
)
def daemonize_timers(start_timer: Any, scheduler: Any, delay: float) -> None:
    """A pending timer would delay Snakemake's exit by a second."""
    thread = Thread(target=start_timer, args=(scheduler, delay), daemon=True)  # The timer inherits `daemon`.
    thread.start()
    thread.join()
