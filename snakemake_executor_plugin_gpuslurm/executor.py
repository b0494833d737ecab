"""The executor class. Every Snakemake process imports this module, so it imports the adapter lazily."""

import sys
from typing import Any

from snakemake_interface_executor_plugins.executors.real import RealExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecMode

from .settings import ExecutorSettings, convert_user_errors
lazy from .snakemake_adapter.run import Run
lazy from .snakemake_adapter.scheduler_timers import daemonize_timers

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    # Secrets are passed in sbatch's environment, never in a command.
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)


# Not a RemoteExecutor: its polling thread loses track of jobs on Ctrl-C, and delays every exit.
class Executor(RealExecutor):  # type: ignore[misc]
    def __post_init__(self) -> None:
        settings = self.executor_settings or ExecutorSettings()
        for warning in settings.patch_warnings:
            self.logger.warning(warning)
        daemonize_timers.apply()
        with convert_user_errors():
            self._run = Run(self, settings)

    def run_jobs(self, jobs: list[Any]) -> None:
        with convert_user_errors():
            self._run.submit(jobs)

    def run_job(self, job: Any) -> None:
        self.run_jobs([job])

    def shutdown(self) -> None:
        self._run.stop()

    def cancel(self) -> None:
        self.shutdown()

    @property
    def cores(self) -> str:
        return "all"

    def get_python_executable(self) -> str:
        return sys.executable

    def get_exec_mode(self) -> Any:
        return ExecMode.REMOTE
