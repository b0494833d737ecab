"""Runs each workflow under gpuslurm's defaults and under cluster-generic, and compares the resulting files.

cluster-generic calls sbatch once for each job, and so defines the expected result.
"""

import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from workflows import Workflow

WORKFLOWS = Path(__file__).with_name("workflows")
REFERENCE = (
    "--executor=cluster-generic",
    "--cluster-generic-submit-cmd=sbatch --parsable --nodes=1 --cpus-per-task={threads} --output=/dev/null",
    "--seconds-between-status-checks=1",
)
# Variables that users export and that their jobs read.
ENVIRONMENT = {
    "PLAIN": "two words",
    "SNAKEMAKE_PROFILE": "none",
    "SALLOC_ACCOUNT": "lab",
    "SBATCH_WCKEY": "project",
    "SQUEUE_FORMAT": "%i",
    "SLURM_TIME_FORMAT": "relative",
    "PMIX_MCA_gds": "hash",
}
# Workflow, arguments, expected exit status, and a file that must be non-empty if the case ran as intended.
CASES = [
    (
        "evaluation",
        "--cores 5 --config flag=1 'text=a b' --set-threads other=3 --max-threads 4",
        0,
        "gathered",
    ),
    ("all_cores", "--default-resources mem_mb=300 --set-resources report:disk_mb=7", 0, "report"),
    ("environment", "", 0, "by_script"),
    ("job_ids", "", 0, "id_count"),
    ("background", "", 0, "counted"),
    ("groups", "--cores 4 --group-components batch=2", 0, "merged"),
    ("checkpoints", "", 0, "nested/merged"),
    ("modules", "", 0, "imported/value"),
    ("retries", "--retries 1 --keep-going --latency-wait 1", 1, "flaky"),
    ("priorities", "--jobs 1", 0, "order"),
    ("jobscript", "--jobscript job.sh --precommand 'export EARLY=before'", 1, "out"),
]


def read_tree(directory):
    """Return each file's text, with the paths that differ between the two runs replaced."""
    paths = (path for path in directory.rglob("*") if not {".snakemake", "__pycache__"} & set(path.parts))
    return {
        str(path.relative_to(directory)): re.sub(re.escape(str(directory.parent)), "ROOT", path.read_text())
        for path in paths
        if path.is_file()
    }


@pytest.mark.parametrize(
    ("name", "arguments", "status", "expected_file"), CASES, ids=[case[0] for case in CASES]
)
def test_outputs_and_exit_status_equal_the_references(
    cluster, tmp_path, name, arguments, status, expected_file
):
    slurm = cluster("platform-r")
    with (
        closing(Workflow(slurm, tmp_path / "reference", "")) as reference,
        closing(Workflow(slurm, tmp_path / "gpuslurm", "")) as gpuslurm,
    ):
        reference.executor, gpuslurm.executor = REFERENCE, ["--executor=gpuslurm"]
        for workflow in reference, gpuslurm:
            shutil.copytree(WORKFLOWS / name, workflow.directory, dirs_exist_ok=True)
            workflow.start(*shlex.split(arguments), env=ENVIRONMENT)
        for workflow in reference, gpuslurm:
            workflow.wait(status, timeout=240)
    expected = read_tree(reference.directory)
    assert expected[expected_file]
    assert read_tree(gpuslurm.directory) == expected


def test_every_workflow_is_a_case():
    assert {path.name for path in WORKFLOWS.iterdir()} == {case[0] for case in CASES}
