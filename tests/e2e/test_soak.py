"""300 jobs under random cancels, requeues, lost replies, and restarts of Slurm and of Snakemake."""

import os
import random
import time
from collections import Counter

import pytest

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes

SAMPLE_COUNT = 150
SEED = int(os.environ.get("SOAK_SEED", 1))
# Each job holds a lock while it writes its output in two parts. A concurrent duplicate fails to acquire it.
SNAKEFILE = f"""
    def make_command(first, second):
        return (
            "exec 9> locks/{{rule}}-{{wildcards.i}}; flock -n 9 || echo {{output}} >> duplicates; "
            f"echo {{{{output}}}} >> starts; {{first}} > {{{{output}}}}; "
            f"sleep 0.$((RANDOM % 9)); {{second}} >> {{{{output}}}}"
        )
    rule all:
        input: expand("second/{{i}}", i=range({SAMPLE_COUNT}))
    rule first:
        output: "first/{{i}}"
        resources: gpus=1, runtime=10
        shell: make_command("echo {{wildcards.i}}", "echo complete")
    rule second:
        input: "first/{{i}}"
        output: "second/{{i}}"
        resources: gpumem=30, runtime=20
        shell: make_command("cat {{input}}", "echo again")
"""
DROP_REPLIES = f"""
RANDOM=$(({SEED} + $(wc -l < ../calls)))
case $((RANDOM % 6)) in
    0) $real "$@" >/dev/null ;&
    1) echo 'error: Socket timed out on send/recv operation' >&2; exit 1 ;;
esac"""


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "options",
    [[], ["--gpuslurm-reuse"], ["--default-resources", "jobs_per_gpu=3", "mem_mb=500"]],
    ids=["defaults", "reuse", "shared GPUs"],
)
def test_every_output_is_correct_and_no_job_runs_concurrently_with_itself(
    start_small_cluster, make_workflow, options
):
    cluster = start_small_cluster(
        nodes=[Nodes(gpu_type, gres=f"gpu:{gpu_type}:2") for gpu_type in ("t4", "a100", "h100")]
    )
    workflow = make_workflow(cluster, SNAKEFILE, options=options)
    (workflow.directory / "locks").mkdir()
    for client in "sbatch", "squeue", "scancel":
        workflow.install_shim(client, DROP_REPLIES)
    arguments = ["--retries", 30, "--rerun-incomplete", "-j", 20]
    rng, fault_counts = random.Random(SEED), Counter()

    def run_on_random_job(state, *command):
        if jobs := cluster.run("squeue", "-hro", "%i", f"--states={state}").stdout.split():
            cluster.run(*command, rng.choice(jobs))

    def restart_slurm():
        cluster.stop_controller()
        time.sleep(rng.uniform(0, 3))
        cluster.start_controller()

    def restart_snakemake():
        workflow.kill_controller()
        workflow.start(*arguments)

    faults = {
        "cancel running": (lambda: run_on_random_job("RUNNING", "scancel"), 6),
        "cancel pending": (lambda: run_on_random_job("PENDING", "scancel"), 4),
        "requeue": (lambda: run_on_random_job("RUNNING", "scontrol", "requeue"), 6),
        "restart Slurm": (restart_slurm, 1),
        "restart Snakemake": (restart_snakemake, 1),
    }
    workflow.start(*arguments)
    while workflow.process.poll() is None:
        if len(list(workflow.directory.glob("second/*"))) < SAMPLE_COUNT - 10:
            [name] = rng.choices(list(faults), [weight for _, weight in faults.values()])
            faults[name][0]()
            fault_counts[name] += 1
        for row in cluster.run("squeue", "-hro", "%i %r").stdout.splitlines():
            if row.endswith("BeginTime"):  # Slurm would wait two minutes.
                cluster.run("scontrol", "update", f"JobId={row.split()[0]}", "StartTime=now")
        time.sleep(rng.uniform(0.5, 2))
    workflow.wait()
    print(dict(fault_counts), len(workflow.read_lines("starts")), "starts")
    assert not workflow.read_lines("duplicates")
    assert [workflow.read_lines(f"second/{i}") for i in range(SAMPLE_COUNT)] == [
        [str(i), "complete", "again"] for i in range(SAMPLE_COUNT)
    ]
    assert min(fault_counts["cancel running"], fault_counts["requeue"]) > 0
