"""Keeps the outputs of a job that failed before it started."""

from typing import Any

from .jobs import Job
from .patches import declare_patch

_unstarted_jobs: set[tuple[Any, Job]] = set()


@declare_patch("snakemake.scheduling.job_scheduler:JobScheduler._handle_error(self, job, postprocess_job)")
def keep_untouched_outputs(handle_error: Any, scheduler: Any, job: Job, postprocess_job: bool = True) -> None:
    """Snakemake deletes a failed job's outputs, even those of an earlier run that the job never modified."""
    handle_error(scheduler, job, postprocess_job and (scheduler, job) not in _unstarted_jobs)
    _unstarted_jobs.discard((scheduler, job))


def skip_output_cleanup(scheduler: Any, job: Job) -> None:
    """Make scheduler keep job's outputs when it handles job's next failure."""
    keep_untouched_outputs.apply()
    _unstarted_jobs.add((scheduler, job))
