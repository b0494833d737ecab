"""The case table, and the code that runs a case. Shared by the tests and regenerate.py."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml

INPUT_DIRECTORY = Path(__file__).parent / "inputs"
RELEASED_DIRECTORY = Path(__file__).parent / "released"
USAGE_DIRECTORY = Path(".snakemake/gpuslurm/usage")

# Case name: the arguments of `gpuslurm`.
OFFLINE_CASES = {
    "sites-list": "sites --json",
    "sites-init-file": "sites lab-site.yaml --json",
    "sites-every-key": "sites every-key.yaml --json",
    "sites-missing-file": "sites missing.yaml --json",
    "check-init-file": "check lab-site.yaml --json",
    "check-extends-discovered": "check discovered-site.yaml --json",
    "check-every-key": "check every-key.yaml --json",
    "check-invalid-value": "check invalid-value.yaml --json",
    "check-newer-format": "check format-999.yaml --json",
    "explain-init-file": "explain --site lab-site.yaml gpus=1 gpumem=60GB runtime=1h --json",
    "explain-every-key": (
        "explain --site every-key.yaml ngpu=2 gpu_model=large qos=priority mem=40GB runtime=1h "
        "cuda_version=12.4 container=image.sif --json"
    ),
    "explain-amd": "explain --site every-key.yaml gpus=1 gpu_manufacturer=amd --json",
    "explain-mpi": "explain --site every-key.yaml mpi=srun tasks=8 nodes=2 mem=8GB --json",
    "explain-fallback": "explain --site hazel gpus=2 gpumem=100GB runtime=90m --json",
    "explain-gpu-class": "explain --site euler gpu_model=gpupr threads=8 mem=32GB --json",
    "explain-gpumem": "explain --site euler gpus=1 gpumem=30GB tasks=1 --json",
    "explain-reuse": "explain --site lab-site.yaml runtime=1h tasks=1 reuse_allocation=true --json",
    "explain-rejected": "explain --site lab-site.yaml gpus=1 gpumem=500GB --json",
    "explain-invalid-value": "explain --site lab-site.yaml gpus=many --json",
    "plan": "plan --site lab-site.yaml --json -- --snakefile workflow.smk all merged",
    "plan-rejected": "plan --site hazel --site every-key.yaml --json -- --snakefile workflow.smk oversized",
    "report": "report --json --csv report.csv",
    "report-last-run": "report --last 1 --json",
    "report-unknown-node-count": "report unknown-node-count --json --csv report.csv",
    "report-truncated-record": "report truncated --json",
    "report-newer-format": "report format-999 --json",
    "report-no-records": "report empty --json",
}

# Case name: the command that `gpuslurm sandbox --site platform-r` runs.
SLURM_CASES = {
    "init": "gpuslurm init ./lab",
    "init-discovered": "gpuslurm init ./discovered --site discovered",
    "sites-live": "gpuslurm sites lab-site.yaml --json",
    "sites-extends-discovered": "gpuslurm sites discovered-site.yaml --json",
    "check-live": "gpuslurm check lab-site.yaml --json",
    "check-live-mismatch": "gpuslurm check mismatch.yaml --json",
    "explain-live": "gpuslurm explain --site discovered-site.yaml gpus=2 gpumem=60GB runtime=1h --json",
    "workflow-run": "snakemake --executor gpuslurm -j 4 --keep-going -s workflow.smk -d run",
}

NVIDIA_SMI_STUB = """#!/bin/sh
echo '0, GPU-0, NVIDIA L40S, 80, 9000, 46068'
echo '1, GPU-1, NVIDIA L40S, 5, 400, 46068'
"""
# Keys of a usage record whose values differ between runs. Only their types are compared.
VARIABLE_RECORD_KEYS = {
    *("run", "slurm_job", "node", "submitted", "started", "ended"),
    *("peak_mem", "cpu_seconds", "samples", "missed"),
}


def populate_directory(directory):
    """Write the input files of all cases to `directory`."""
    for path in [*INPUT_DIRECTORY.iterdir(), *RELEASED_DIRECTORY.glob("*.yaml")]:
        shutil.copy(path, directory)
    first_run, second_run, mpi_run = (
        (RELEASED_DIRECTORY / f"{name}.jsonl").read_text() for name in ("run-1", "run-2", "run-mpi")
    )
    # `report --last` sorts by modification time, so run-1 is written before run-2.
    files = {
        USAGE_DIRECTORY / "run-1.jsonl": first_run,
        USAGE_DIRECTORY / "run-2.jsonl": second_run,
        "unknown-node-count" / USAGE_DIRECTORY / "run-mpi.jsonl": mpi_run,
        "truncated" / USAGE_DIRECTORY / "run-2.jsonl": second_run[:-20],
        "format-999" / USAGE_DIRECTORY / "run.jsonl": '{"format":999,"run":"run"}',
        "format-999.yaml": "format: 999\n",
        "invalid-value.yaml": "extends: platform-r\nroutes: {cpu: {max_runtime: long}}\n",
        "mismatch.yaml": "extends: platform-r\nroutes: {lab: {partition: missing}, cpu: {max_cpus: 999}}\n",
        "empty-slurm.conf": "",
        "bin/nvidia-smi": NVIDIA_SMI_STUB,
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    (directory / "bin/nvidia-smi").chmod(0o755)


def build_environment(directory):
    """Return an environment with no user profile, no Slurm settings and no Slurm client on PATH."""
    inherited_prefixes = ("PYTHON", "LD_", "LC_", "LANG", "TMPDIR", "USER", "LOGNAME")
    return {name: value for name, value in os.environ.items() if name.startswith(inherited_prefixes)} | {
        "HOME": str(directory),
        "PATH": str(directory / "bin"),
        "SLURM_CONF": str(directory / "empty-slurm.conf"),
    }


def run_offline(executable, arguments, directory):
    return run_process([executable, *shlex.split(arguments)], directory, build_environment(directory))


def run_in_sandbox(executable, command, directory):
    environment = build_environment(directory)
    environment["PATH"] = os.pathsep.join([environment["PATH"], str(executable.parent), os.environ["PATH"]])
    argv = [executable, "sandbox", "--site", "platform-r", "--", *shlex.split(command)]
    return run_process(argv, directory, environment)


def run_process(argv, directory, environment):
    process = subprocess.run(argv, cwd=directory, env=environment, capture_output=True, text=True)
    assert "Traceback" not in process.stderr, process.stderr
    return process


def normalize_paths(text, directory):
    text = re.sub(r"(?<=\$schema=).*(?=/snakemake_executor_plugin_gpuslurm/)", "/SITE_PACKAGES", text)
    return text.replace(str(directory.resolve()), "/WORKING_DIRECTORY")


def normalize_record(fields):
    if fields.get("group"):  # The order of a group's resource names depends on PYTHONHASHSEED.
        fields["resources"].sort()
    return {
        key: f"<{type(value).__name__}>" if key in VARIABLE_RECORD_KEYS else value
        for key, value in fields.items()
    }


def collect_result(process, directory):
    """Return the exit status, the JSON output or else the error message, and the files that were written."""
    result = {"exit_status": process.returncode}
    if "--json" in process.args and process.stdout:
        result["stdout"] = json.loads(normalize_paths(process.stdout, directory))
    elif "--json" in process.args:
        result["stderr"] = normalize_paths(process.stderr, directory)
    for path in directory.glob("report.csv"):
        result["csv"] = path.read_bytes().decode().splitlines(keepends=True)
    for path in sorted(directory.glob("*/*.yaml")):
        result[path.name] = yaml.safe_load(normalize_paths(path.read_text(), directory))
    for path in (directory / "run" / USAGE_DIRECTORY).glob("*.jsonl"):
        lines = filter(None, path.read_text().splitlines())
        records = [json.loads(line, object_hook=normalize_record) for line in lines]
        result["records"] = sorted(records, key=lambda record: record["rule"])
    return result
