"""The interface through which the worker runs jobs without importing Snakemake."""

from typing import Protocol

from ..protocol.messages import TaskSpec
from .interpreter import JobContext


class JobLauncher(Protocol):
    job_module: str
    """The module that `python -m` runs for a job that needs a new interpreter."""

    def preload(self, spec: TaskSpec) -> None:
        """Load, in the worker's process, what the job of spec needs. Called before each fork."""

    def run_job(self, spec: TaskSpec, context: JobContext) -> int:
        """Run the job of spec in the forked process, and return its exit status."""
