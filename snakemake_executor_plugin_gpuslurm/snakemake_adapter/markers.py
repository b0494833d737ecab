"""Marks the outputs of unstarted jobs as incomplete, so that they are still rerun after a crash."""

from contextlib import suppress
from typing import Any

from . import jobs
from .fingerprint import get_file_state
from .jobs import Job
from .patches import declare_dependency

declare_dependency(
    "unmark_incomplete_outputs",
    "A job that never started loses its incomplete markers, and keeps its metadata.",
    "snakemake.persistence:PersistenceBase._get_key(self, f)",
    "snakemake.persistence:PersistenceBase._filter_incomplete_keys(self, keys)",
    "snakemake.persistence:PersistenceBase._unmark_incomplete(self, key)",
)


class IncompleteMarkers:
    def __init__(self, workflow: Any) -> None:
        self._dag, self._persistence = workflow.dag, workflow.persistence
        keys = {self._persistence._get_key(file) for job in self._dag.needrun_jobs() for file in job.output}
        self._unmarked_at_start = keys - self._persistence._filter_incomplete_keys(keys)
        self._output_states: dict[Job, list[object]] = {}

    def mark_forced_jobs(self) -> None:
        """Mark the jobs that only the command line forces, since --jobs may delay their submission."""
        for job in self._dag.needrun_jobs():
            if jobs.is_forced(job) and any(map(get_file_state, job.output)):
                self.mark_job(job)

    def mark_job(self, job: Job) -> None:
        for member in jobs.get_members(job):
            self._output_states[member] = list(map(get_file_state, member.output))
            with suppress(OSError):  # A full disk is reported when the task spec is written.
                member.register()

    def record_start(self, job: Job) -> None:
        for member in jobs.get_members(job):
            self._output_states.pop(member, None)

    def unmark_job(self, job: Job) -> None:
        """Undo mark_job for the outputs of job that are unmodified."""
        for member in jobs.get_members(job):
            for file, state in zip(member.output, self._output_states.pop(member, []), strict=False):
                key = self._persistence._get_key(file)
                is_missing = state is None and not file.is_storage
                if get_file_state(file) == state and (is_missing or key in self._unmarked_at_start):
                    self._persistence._unmark_incomplete(key)

    def unmark_unstarted_jobs(self) -> None:
        for job in list(self._output_states):
            self.unmark_job(job)
