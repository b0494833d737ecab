"""A sandbox, by default like Platform R with 12 GPUs, and one measured run of Snakemake on it."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from snakemake_executor_plugin_gpuslurm.sandbox.cluster import Sandbox
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes

BENCH_DIRECTORY = Path(__file__).resolve().parent
GPU_TYPES = ("nvidia_l40s", "nvidia_h200", "nvidia_h200_nvl")
CLIENTS = ("sbatch", "srun", "squeue", "sacct", "scancel", "scontrol", "sinfo", "sacctmgr", "sshare")
LAYOUT = Layout(
    nodes=[
        Nodes("cpu", cpus=16, partitions=["cpu"]),
        *(Nodes(gpu_type, cpus=32, gres=f"gpu:{gpu_type}:4", partitions=["gpu"]) for gpu_type in GPU_TYPES),
    ],
    partitions={"cpu": "Default=YES", "gpu": ""},
    conf=["AccountingStorageTRES=gres/gpu"],
    accounting=True,
    modules=["cuda/12.8.2"],
)


@dataclass
class Measurement:
    seconds: float
    gpu_seconds: int
    calls: Counter
    megabytes: float
    cpu_seconds: float
    directory: Path

    def read_outputs(self, job_count):
        """Return the text of out/0 to out/{job_count - 1}. Exit if one is missing."""
        paths = [self.directory / f"out/{index}" for index in range(job_count)]
        if missing := [path.name for path in paths if not path.exists()]:
            sys.exit(f"Outputs {missing} are missing:\n{(self.directory / 'log').read_text()[-3000:]}")
        return [path.read_text() for path in paths]


class BenchmarkCluster:
    def __init__(self, sandbox, scratch):
        self.scratch, self._calls = scratch, scratch / "calls"
        self._plain_env = sandbox.env
        (shims := scratch / "bin").mkdir()
        for client in CLIENTS:
            # The official plugin drops SLURM_CONF inside jobs, and a client without it would query DNS.
            program = shutil.which(client, path=sandbox.env["PATH"])
            real_command = f"SLURM_CONF={sandbox.env['SLURM_CONF']} exec {program}"
            (shims / client).write_text(f'#!/bin/bash\necho {client} >> {self._calls}\n{real_command} "$@"\n')
            (shims / client).chmod(0o755)
        self.env = sandbox.env | {"PATH": f"{shims}:{sandbox.env['PATH']}"}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def run_client(self, *argv):
        return subprocess.run(argv, env=self._plain_env, capture_output=True, text=True, check=True).stdout

    def measure_run(
        self, python, arguments, while_running=None, *, snakefile="Snakefile", launcher=(), check=True
    ):
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        shutil.copy(BENCH_DIRECTORY / snakefile, directory / "Snakefile")
        self._calls.write_text("")
        initial_gpu_seconds, start_time = self._query_gpu_seconds(), time.monotonic()
        with (directory / "log").open("w") as log:
            env = self.env | {"PATH": f"{Path(python).parent}:{self.env['PATH']}"}
            command = [*launcher, python, "-m", "snakemake", *arguments]
            process = subprocess.Popen(command, cwd=directory, env=env, stdout=log, stderr=log)
        if while_running:
            while_running(process, directory)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start_time
        if status and check and not while_running:
            sys.exit(f"{command} failed:\n{(directory / 'log').read_text()[-3000:]}")
        calls = Counter(self._calls.read_text().split())
        time.sleep(5)  # for the last jobs to reach the accounting database
        gpu_seconds = self._query_gpu_seconds() - initial_gpu_seconds
        return Measurement(
            seconds, gpu_seconds, calls, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime, directory
        )

    def _query_gpu_seconds(self):
        rows = self.run_client(
            "sacct", "-nPX", "--starttime=now-1days", "--format=JobName,ElapsedRaw,AllocTRES"
        )
        allocations = re.findall(r"^(?!others\|).*\|(\d+)\|.*gres/gpu=(\d+)", rows, re.MULTILINE)
        return sum(int(seconds) * int(gpus) for seconds, gpus in allocations)

    @contextmanager
    def occupy_gpus(self, gpu_counts):
        """Hold gpu_counts[i] devices of GPU_TYPES[i] inside the context, as other users' jobs would."""
        flags = ["--parsable", "--job-name=others", "--partition=gpu", "--mem=100", "--output=/dev/null"]
        ids = [
            self.run_client("sbatch", *flags, f"--gres=gpu:{gpu_type}:{count}", "--wrap=sleep 1d").strip()
            for gpu_type, count in zip(GPU_TYPES, gpu_counts, strict=True)
        ]
        while self.run_client("squeue", "--noheader", "--states=PENDING"):
            time.sleep(0.5)
        yield
        self.run_client("scancel", *ids)


@contextmanager
def start_cluster(layout=LAYOUT):
    with Sandbox(layout) as sandbox, tempfile.TemporaryDirectory() as scratch:
        yield BenchmarkCluster(sandbox, Path(scratch))


def create_environment(name, *requirements):
    """Return the interpreter of the venv called name, with requirements and this Snakemake version."""
    directory = BENCH_DIRECTORY.parents[1] / ".tools" / "bench" / name
    install = [directory / "bin/pip", "install", "--quiet", "--compile", f"snakemake=={version('snakemake')}"]
    with open(__file__) as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)  # Concurrent benchmarks share the environments.
        if not directory.exists():
            subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run([*install, *requirements], check=True)
    return str(directory / "bin/python")
