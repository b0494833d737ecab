"""The clusters that the fixtures in conftest.py provide."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from snakemake_executor_plugin_gpuslurm.sandbox.cluster import Sandbox

FAST_SCHEDULING_CONF = (
    "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1",
    "KillWait=2",
)


def wait_until(condition, timeout=60):
    """Return the first truthy result of condition(), polling for up to timeout seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition was still false after timeout={timeout} s"
        time.sleep(0.1)
    return value


def build_command_environment(env):
    env = {name: value for name, value in env.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}


def with_fast_scheduling(layout):
    peer_clusters = [with_fast_scheduling(peer) for peer in layout.peer_clusters]
    return replace(layout, conf=[*FAST_SCHEDULING_CONF, *layout.conf], peer_clusters=peer_clusters)


class Commands:
    """Runs commands in `self.env`."""

    def run(self, *argv, cwd=None, env=None, base=None, **options):
        """`env` is added to `base`, by default the cluster's. Other options are those of `subprocess.run`."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        argv = [str(argument) for argument in argv]
        return subprocess.run(
            argv, cwd=cwd, env=(base or self.env) | (env or {}), capture_output=True, text=True, **options
        )

    def check_output(self, *argv, **options):
        """Return the stripped stdout of argv, and assert that its exit status is 0."""
        result = self.run(*argv, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()


class Cluster(Sandbox, Commands):
    def __init__(self, layout, site_name=None):
        super().__init__(layout)
        self.site_name = site_name

    def __enter__(self):
        super().__enter__()
        self.env = build_command_environment(self.env)
        if self.site_name:
            self.env["SNAKEMAKE_GPUSLURM_SITE"] = self.site_name
        return self

    def cancel_all_jobs(self):
        for cluster in self.layout.clusters:
            self.start_controller(cluster.name)
            wait_until(lambda name=cluster.name: not self._kill_jobs(name))

    def _kill_jobs(self, cluster):
        env = {"SLURM_CONF": str(self.get_conf_path(cluster))}
        if jobs := set(self.check_output("squeue", "--all", "--noheader", "--format=%F", env=env).split()):
            self.run("scancel", *jobs, env=env)
        return jobs


class ExistingCluster(Commands):
    """The cluster that was configured when pytest started. It may run other users' jobs."""

    def __init__(self, env):
        self.env = build_command_environment(env)

    def cancel_jobs_in(self, directory):
        """Cancel the current user's jobs whose working directory is inside directory."""
        queue = self.check_output("squeue", "--me", "--all", "--noheader", "--format=%F %Z")
        jobs = (line.split(" ", 1) for line in queue.splitlines())
        if own_job_ids := {job for job, workdir in jobs if Path(workdir).is_relative_to(directory)}:
            self.run("scancel", *own_job_ids)
