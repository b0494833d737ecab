"""Measures gpuslurm alone: import time, overhead for each job, and scaling to 10,000 jobs."""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time

from harness import start_cluster

DEFAULTS = ["--executor=gpuslurm", "--gpuslurm-site=platform-r"]
REUSE = [*DEFAULTS, "--gpuslurm-reuse"]


def read_usage_records(directory):
    lines = (line for file in directory.glob(".snakemake/gpuslurm/usage/*") for line in file.open())
    return sorted((json.loads(line) for line in lines if line.strip()), key=lambda record: record["started"])


def compute_seconds_per_job(jobs):
    return (jobs[-1]["ended"] - jobs[0]["ended"]) / (len(jobs) - 1)


def is_running(process):
    return not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)


def measure_import(_):
    code = (
        "import snakemake_interface_executor_plugins.executors.real, time; start = time.perf_counter(); "
        "from snakemake_executor_plugin_gpuslurm import Executor; print(time.perf_counter() - start)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)]
    print(f"Import on top of Snakemake: {statistics.median(times) * 1000:.1f} ms")


def measure_shell_jobs(cluster):
    report_times = []

    def follow_log(process, directory):
        with (directory / "log").open() as log:
            while is_running(process):
                report_times.extend(
                    time.time() for _ in re.findall(r"Finished jobid.*fan_out_job", log.read())
                )
                time.sleep(0.005)

    with cluster.occupy_gpus(gpu_counts=(4, 4, 3)):
        result = cluster.measure_run(sys.executable, ["fan_out", "-j200", *REUSE], follow_log)
    jobs = read_usage_records(result.directory)
    delays = [report_time - job["ended"] for report_time, job in zip(report_times, jobs, strict=False)]
    print(f"A job in a shared allocation, Snakemake included: {compute_seconds_per_job(jobs):.3f} s")
    print(f"Job's end to Snakemake: median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s")


def measure_run_blocks(cluster):
    with cluster.occupy_gpus(gpu_counts=(4, 4, 3)):
        for modules in False, True:
            arguments = ["blocks", "-j200", "--set-resources", f"block:site_modules={modules}", *REUSE]
            jobs = read_usage_records(cluster.measure_run(sys.executable, arguments).directory)
            seconds = compute_seconds_per_job(jobs)
            print(f"A run: block in a shared allocation, with site_modules={modules}: {seconds:.3f} s")


def measure_pending_jobs(cluster):
    for count in 1000, 10_000:
        metrics = {}

        def interrupt_run(process, directory, count=count, metrics=metrics):
            while (released_count := (directory / "log").read_text().count("rule fan_out_job:")) < count:
                if released_count:
                    metrics.setdefault("first", time.monotonic())
                time.sleep(0.2)
            metrics["release"] = time.monotonic() - metrics["first"]
            time.sleep(2)
            metrics["pending"] = len(cluster.run_client("squeue", "-hr", "--states=PENDING").splitlines())
            start_time = time.monotonic()
            process.send_signal(signal.SIGINT)
            while is_running(process):
                time.sleep(0.01)
            metrics["stop"] = time.monotonic() - start_time

        arguments = ["fan_out", f"-j{count}", "--config", f"count={count}"]
        with cluster.occupy_gpus(gpu_counts=(4, 4, 4)):
            result = cluster.measure_run(sys.executable, [*arguments, *DEFAULTS], interrupt_run)
        dry_run = cluster.measure_run(sys.executable, [*arguments, "--dry-run"])
        print(
            f"{count} ready jobs: released in {metrics['release']:.0f} s, {metrics['pending']} pending after "
            f"{result.calls['sbatch']} sbatch calls, Ctrl-C in {metrics['stop']:.1f} s, "
            f"{result.megabytes:.0f} MB against {dry_run.megabytes:.0f} MB for a dry run; "
            f"{dict(result.calls)}"
        )


def measure_throughput(cluster):
    for count in 1000, 10_000:
        result = cluster.measure_run(
            sys.executable, ["fan_out", f"-j{count}", "--config", f"count={count}", *REUSE]
        )
        print(
            f"{count} jobs with reuse: {result.seconds:.0f} s, controller {result.cpu_seconds:.0f} CPU s "
            f"and {result.megabytes:.0f} MB; {dict(result.calls)}"
        )


def main():
    parts = {
        "import": measure_import,
        "shell": measure_shell_jobs,
        "run": measure_run_blocks,
        "pending": measure_pending_jobs,
        "throughput": measure_throughput,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with start_cluster() as cluster:
        for name in parser.parse_args().parts:
            parts[name](cluster)


if __name__ == "__main__":
    main()
