"""Runs gpuslurm and other executors on one sandbox. Prints a table; a full run draws docs/benchmark.svg."""

import argparse
import sys
from contextlib import nullcontext

from chart import draw_chart
from harness import BENCH_DIRECTORY, create_environment, start_cluster

WORKLOADS = {
    "chain": "Chain of 10",
    "fan_out": "Fan-out of 96",
    "mixed": "Mixed DAG of 77",
    "busy": "Busy cluster, 21 jobs of 10 s",
    "minutes": "24 jobs of a minute",
}
PINNED = ["--config", "pin=True"]
SBATCH = (
    "sbatch -p {resources.slurm_partition} {resources.flags} -c {threads} -t {resources.runtime} --mem=1000"
)
GENERIC = ["--executor=cluster-generic", f"--cluster-generic-submit-cmd={SBATCH} --parsable", *PINNED]
OFFICIAL = ["--executor=slurm", *PINNED]
EVERY_SECOND = ["--seconds-between-status-checks=1"]
REUSE, DEFAULTS = "gpuslurm, reuse", "gpuslurm, defaults"
EXECUTORS = {
    REUSE: ("gpuslurm", ["--executor=gpuslurm", "--gpuslurm-reuse"]),
    DEFAULTS: ("gpuslurm", ["--executor=gpuslurm"]),
    "cluster-generic, 1 s": ("generic", GENERIC + EVERY_SECOND),
    "official, 1 s": ("official", [*OFFICIAL, *EVERY_SECOND, "--slurm-init-seconds-before-status-checks=1"]),
    "official, defaults": ("official", OFFICIAL),
}
PACKAGES = {
    "gpuslurm": str(BENCH_DIRECTORY.parents[1]),
    "generic": "snakemake-executor-plugin-cluster-generic==1.0.9",
    "official": "snakemake-executor-plugin-slurm==2.8.0",
}
# The phase of Slurm's three-second scheduling cycle is random, and matters only for short wall times.
RUN_COUNTS = {"gpuslurm": 5, "generic": 1, "official": 1}


def measure_median_run(cluster, python, arguments, run_count):
    results = sorted(
        (cluster.measure_run(python, arguments) for _ in range(run_count)), key=lambda result: result.seconds
    )
    if run_count > 1:
        print(arguments[0], *(f"{result.seconds:.1f} s" for result in results), file=sys.stderr)
    return results[run_count // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--executors", type=int, default=len(EXECUTORS), help="run only the first N")
    options = parser.parse_args()
    executors = dict(list(EXECUTORS.items())[: options.executors])
    pythons = {
        name: create_environment(name, PACKAGES[name]) for name in {name for name, _ in executors.values()}
    }
    print(
        "| Workload | Executor | Wall time | Over reuse | Over defaults | GPU-seconds "
        "| Slurm calls | Memory |"
        "\n|---|---|--:|--:|--:|--:|--:|--:|"
    )
    seconds = {}
    with start_cluster() as cluster:
        (typed_site := cluster.scratch / "typed.yaml").write_text("extends: platform-r\ngpu_type: required\n")
        for workload in options.work:
            times = seconds[WORKLOADS[workload]] = {}
            with cluster.occupy_gpus(gpu_counts=(2, 1, 2)) if workload == "busy" else nullcontext():
                cluster.env["SNAKEMAKE_GPUSLURM_SITE"] = (
                    str(typed_site) if workload == "busy" else "platform-r"
                )
                for label, (name, arguments) in executors.items():
                    result = measure_median_run(
                        cluster, pythons[name], [workload, "--jobs=200", *arguments], RUN_COUNTS[name]
                    )
                    times[label] = result.seconds
                    over_defaults = f"{result.seconds / times[DEFAULTS]:.1f}x" if label != REUSE else ""
                    print(
                        f"| {WORKLOADS[workload] if len(times) == 1 else ''} | {label} "
                        f"| {result.seconds:.1f} s "
                        f"| {result.seconds / times[REUSE]:.1f}x | {over_defaults} | {result.gpu_seconds} "
                        f"| {result.calls.total()} | {result.megabytes:.0f} MB |",
                        flush=True,
                    )
    if (len(seconds), len(executors)) == (len(WORKLOADS), len(EXECUTORS)):
        (BENCH_DIRECTORY.parents[1] / "docs/benchmark.svg").write_text(draw_chart(seconds))


if __name__ == "__main__":
    main()
