"""Runs the members of a group job, each with its own devices and with the patches of a single job."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from snakemake.exceptions import SpawnedJobError

from ...protocol.messages import Target, TaskSpec
from ...worker.environment import DEVICE_VARIABLES, build_container_variables
from ...worker.interpreter import JobContext, build_job_command
from ..jobs import Job
from ..patches import declare_patch
from . import JOB_MODULE

_member_state = threading.local()


class _DevicePool:
    def __init__(self) -> None:
        # HIP counts CUDA_VISIBLE_DEVICES within ROCR_VISIBLE_DEVICES, so the former takes precedence.
        self._variable = next(filter(os.environ.get, DEVICE_VARIABLES), None)
        self._devices = os.environ[self._variable].split(",") if self._variable else []
        self._free_indices = list(range(len(self._devices)))
        self._condition = threading.Condition()

    @contextmanager
    def acquire_devices(self, count: int) -> Iterator[dict[str, str]]:
        """Wait for count free devices, or for all if there are fewer, and yield their variables."""
        with self._condition:
            self._condition.wait_for(lambda: len(self._free_indices) >= min(count, len(self._devices)))
            indices, self._free_indices = self._free_indices[:count], self._free_indices[count:]
        try:
            devices = ",".join(self._devices[index] for index in indices)
            yield build_container_variables(self._variable, devices) if self._variable else {}
        finally:
            with self._condition:
                self._free_indices = sorted(self._free_indices + indices)
                self._condition.notify_all()


class _MemberProcess(subprocess.Popen[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["env"] = {**(kwargs.get("env") or os.environ), **getattr(_member_state, "env", {})}
        super().__init__(*args, **kwargs)


def isolate_members(targets: list[Target]) -> None:
    """Give the processes that each member's thread starts that member's devices and variables."""
    assign_member_devices.apply(targets, _DevicePool())
    subprocess.Popen = _MemberProcess  # type: ignore[misc]


def set_member_variables(variables: dict[str, str]) -> None:
    _member_state.env |= variables


@declare_patch("snakemake.executors.local:Executor.cached_or_run(self, job, ...)")
def assign_member_devices(
    run_member: Any, targets: list[Target], pool: _DevicePool, executor: Any, job: Job, *args: Any
) -> None:
    """Snakemake runs a group's members in threads of one process, so all would use the same GPUs."""
    gpu_counts = (t.gpus for t in targets if (t.rule, t.wildcards) == (job.rule.name, job.wildcards_dict))
    with pool.acquire_devices(next(gpu_counts, 0)) as variables:
        _member_state.env = variables
        run_member(executor, job, *args)


@declare_patch("snakemake.executors.local:Executor.spawn_job(self, job)")
def spawn_member(_: Any, group: TaskSpec, context: JobContext, executor: Any, job: Job) -> None:
    """Snakemake's command for a `run:` or `shadow:` member would expose secrets, and omit the patches."""
    arguments = [*group.arguments, "--mode", "subprocess", "--allowed-rules", job.rule.name]
    arguments += ["--force-use-threads", "--quiet", "progress", "rules", "host"]
    target = Target(job.rule.name, dict(job.wildcards_dict), 0)
    spec = replace(group, targets=[target], arguments=arguments, inputs=[], unneeded_outputs=[])
    with tempfile.NamedTemporaryFile("w") as file:
        print(spec.to_json(), file=file, flush=True)
        command, env = build_job_command(
            JOB_MODULE, Path(file.name), replace(context, is_group_member=True), os.environ
        )
        if subprocess.call(command, env=env, cwd=group.workdir):
            raise SpawnedJobError
