"""The module that Slurm starts: runs a worker whose jobs are Snakemake's."""

import os
import sys
from pathlib import Path

from ...protocol.messages import TaskSpec
from ...protocol.spool import Spool
from ...worker.interpreter import JobContext
from ...worker.worker import serve_allocation
from . import JOB_MODULE
from .preload import Preloader


class SnakemakeLauncher:
    """Construct it after importing the worker, since Preloader may unload modules imported later."""

    job_module = JOB_MODULE

    def __init__(self) -> None:
        self._preloader = Preloader()

    def preload(self, spec: TaskSpec) -> None:
        self._preloader.prepare_job(spec)

    def run_job(self, spec: TaskSpec, context: JobContext) -> int:
        # Not a lazy import, which would keep the first module object after Preloader has replaced it.
        from .main import run_snakemake

        return run_snakemake(spec, context)


if __name__ == "__main__":
    # Tearing down a loaded Snakemake would hold the GPU for nothing.
    os._exit(serve_allocation(Spool(Path(sys.argv[1])), sys.argv[2], SnakemakeLauncher()))
