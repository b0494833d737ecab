"""Ends a job so that the state of its outputs is correct even if no controller is running."""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from snakemake_interface_executor_plugins.settings import ExecMode

from ...worker import process_tree
from ..jobs import Job
from ..patches import declare_patch

_finished_jobs: list[tuple[Any, Job]] = []


@declare_patch("async snakemake.persistence:PersistenceBase.finished(self, job)")
async def defer_completion(record_job: Any, persistence: Any, job: Job) -> None:
    """Snakemake removes the incomplete markers even if the command exited with 0 on Slurm's SIGTERM."""
    if job.dag.workflow.exec_mode == ExecMode.DEFAULT:  # A `run:` block has started a workflow.
        await record_job(persistence, job)
    else:
        _finished_jobs.append((record_job, job))


@declare_patch(
    "snakemake.workflow:Workflow.execute(self, ...)",
    "snakemake.scheduling.job_scheduler:JobScheduler._user_kill",
    "snakemake.settings.types:WorkflowSettings.exec_mode",
)
def record_completion(execute: Any, workflow: Any, *args: Any, **kwargs: Any) -> None:
    """Snakemake writes no metadata in a job. This writes it and removes the markers, if the job succeeded."""
    execute(workflow, *args, **kwargs)
    if not _finished_jobs or workflow.scheduler._user_kill:
        return
    skip_input_checksums.apply()
    if "pandas" not in sys.modules:  # Then no parameter is a data frame.
        skip_pandas_import.apply()
    workflow.workflow_settings.exec_mode = ExecMode.DEFAULT
    with suppress(Exception):  # The markers then remain, and the controller records the job.
        for record_job, job in _finished_jobs:
            workflow.async_run(record_job(workflow.persistence, job))
    workflow.workflow_settings.exec_mode = ExecMode.REMOTE


@declare_patch("async snakemake.io:_IOFile.checksum(self, ...)", is_optional=True)
async def skip_input_checksums(*args: Any, **kwargs: Any) -> None:
    """Reading every input for the metadata would leave the GPU idle."""


@declare_patch(
    "property snakemake.persistence:PersistenceBase._serialize_param(self)",
    "snakemake.persistence:PersistenceBase._serialize_param_builtin(self, value)",
    is_optional=True,
)
def skip_pandas_import(_: Any, persistence: Any) -> Any:
    """Importing pandas for the metadata would leave the GPU idle."""
    return persistence._serialize_param_builtin


@declare_patch("snakemake.scheduling.job_scheduler:JobScheduler.exit_gracefully(self, ...)")
def delay_cleanup(exit_gracefully: Any, job_pid: int, root_pid: int, *args: Any) -> None:
    """On SIGTERM, a file that a process writes after Snakemake's cleanup would be taken as complete."""
    if os.getpid() != job_pid:  # A child of a `run:` block, which inherited this handler.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while set(process_tree.list_live_descendants(root_pid)) - process_tree.list_self_and_ancestors():
        time.sleep(0.1)
    exit_gracefully(*args)
