"""Runs small PyTorch training jobs on this machine's NVIDIA GPU 0, unshared and with jobs_per_gpu.

Needs no cluster, and an otherwise idle GPU. Exits with status 1 if a check fails.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys

from harness import BENCH_DIRECTORY, start_cluster

from snakemake_executor_plugin_gpuslurm.placement.sharing import CUDA_CONTEXT_SIZE
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes
from snakemake_executor_plugin_gpuslurm.usage.reader import list_run_files, read_records

TORCH_JOB = str(BENCH_DIRECTORY / "torch_job.py")
RESOURCES = {"gpus": 1, "gpumem": "1GB", "mem_mb": 4000, "runtime": 30}
SITE = """\
format: 1
gpu_type: never
cards:
  local: {{memory: {memory}MB, per_node: 1}}
routes:
  gpu: {{partition: main, cards: all}}
"""


def inspect_gpu(options):
    """Return the result of torch_job.measure_context. Exit if the GPU or PyTorch is missing."""
    has_tool = shutil.which("nvidia-smi")
    if options.device == "cuda" and (
        not has_tool or subprocess.run(["nvidia-smi", "--id=0"], capture_output=True).returncode
    ):
        sys.exit(
            f"This benchmark needs an NVIDIA GPU, and nvidia-smi "
            f"{'finds none' if has_tool else 'is not in PATH'}. "
            "--device=cpu tests the benchmark itself without one."
        )
    python = options.torch_python
    if (
        not shutil.which(python)
        or subprocess.run([python, "-c", "import torch"], capture_output=True).returncode
    ):
        sys.exit(f"{python} cannot import torch. Set --torch-python to an interpreter that has PyTorch.")
    if options.device == "cpu":
        print("With --device=cpu, the figures below say nothing about GPUs.")
        return {"memory": 48 * 1024}
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    process = subprocess.run([python, TORCH_JOB, "measure-context"], env=env, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{python} cannot train on GPU 0:\n{process.stderr[-3000:]}")
    gpu = json.loads(process.stdout)
    print(
        f"{gpu['name']}, {gpu['memory']} MiB, with {os.process_cpu_count()} cores. "
        f"A CUDA context takes {gpu['context']} MiB; gpuslurm allows for {CUDA_CONTEXT_SIZE} MiB."
    )
    return gpu


def run_jobs(cluster, options, actions, resources):
    """Run one job for each of actions, and return the measurement and the usage records."""
    command = [options.torch_python, TORCH_JOB, f"--device={options.device}", f"--steps={options.steps}"]
    config = {"command": shlex.join(command), "actions": actions, "resources": RESOURCES | resources}
    (config_path := cluster.scratch / "config.json").write_text(json.dumps(config))
    arguments = [
        "--executor=gpuslurm",
        f"--jobs={len(actions)}",
        "--keep-going",
        f"--configfile={config_path}",
    ]
    result = cluster.measure_run(
        sys.executable, arguments, snakefile="real_gpu.smk", check="exhaust-memory" not in actions
    )
    return result, read_records(list_run_files(result.directory))[0]


def measure_throughput(cluster, options):
    """Print a table, and yield the description and result of each check."""
    setups = {
        "Unshared": {},
        "Unshared, reuse": {"reuse_allocation": True},
        **{f"`jobs_per_gpu={count}`": {"jobs_per_gpu": count} for count in options.jobs_per_gpu},
    }
    print(
        "\n| Set-up | Wall time | GPU-seconds | Jobs per GPU-hour | Over unshared | GPU memory of a job |"
        "\n|---|--:|--:|--:|--:|--:|"
    )
    expected_outputs = unshared_rate = None
    for label, resources in setups.items():
        result, records = run_jobs(cluster, options, ["train"] * options.count, resources)
        outputs, rate = result.read_outputs(options.count), options.count * 3600 / max(result.gpu_seconds, 1)
        peaks = [max((device.peak_memory or 0 for device in record.devices), default=0) for record in records]
        if expected_outputs is None:
            expected_outputs, unshared_rate = outputs, rate
            yield f"{label}: each seed gives a different output", len(set(outputs)) == options.count
        else:
            yield f"{label}: the outputs equal the unshared ones", outputs == expected_outputs
        if "jobs_per_gpu" in resources:
            yield f"{label}: jobs shared the GPU", any(record.gpu_seconds is not None for record in records)
        if options.device == "cuda":
            yield f"{label}: {sum(map(bool, peaks))} of {len(peaks)} records have GPU memory", all(peaks)
        print(
            f"| {label} | {result.seconds:.1f} s | {result.gpu_seconds} | {rate:.0f} "
            f"| {rate / unshared_rate:.2f}x | {f'{max(peaks)} MiB' if any(peaks) else 'unknown'} |",
            flush=True,
        )


def check_out_of_memory(cluster, options):
    """Yield the description and result of each check. A job that fails while sharing is rerun alone, once."""
    for jobs_per_gpu, attempt_count in (1, 1), (2, 2):
        _, records = run_jobs(cluster, options, ["exhaust-memory", "train"], {"jobs_per_gpu": jobs_per_gpu})
        outcomes = [[record.outcome for record in records if record.wildcards["i"] == i] for i in "01"]
        expected = [["gpu-memory"] * attempt_count, ["ok"]]
        description = (
            f"`jobs_per_gpu={jobs_per_gpu}`: an out-of-memory job and a normal job record {outcomes}"
        )
        yield description + f", expected {expected}" * (outcomes != expected), outcomes == expected


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default="python3", help="an interpreter that has PyTorch")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tests this script"
    )
    parser.add_argument("--count", type=int, default=16, help="the number of jobs in each run")
    parser.add_argument("--steps", type=int, default=5000, help="the training steps of each job")
    parser.add_argument("--jobs-per-gpu", type=int, nargs="+", default=[8], help="one run for each value")
    options = parser.parse_args()
    if min(options.count, *options.jobs_per_gpu) < 2:
        parser.error("--count and --jobs-per-gpu must be at least 2")
    # The jobs have another working directory and another PATH.
    if python := shutil.which(options.torch_python):
        options.torch_python = os.path.abspath(python)
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # CUDA's device 0 is then that of nvidia-smi.
    gpu = inspect_gpu(options)
    layout = Layout(nodes=[Nodes("gpu", cpus=max(64, *options.jobs_per_gpu), gres="gpu:1")], accounting=True)
    with start_cluster(layout) as cluster:
        (site_path := cluster.scratch / "site.yaml").write_text(SITE.format(memory=gpu["memory"]))
        cluster.env["SNAKEMAKE_GPUSLURM_SITE"] = str(site_path)
        checks = [*measure_throughput(cluster, options), *check_out_of_memory(cluster, options)]
    print(
        "", *(f"- {'ok' if passed else 'FAILED'}: {description}" for description, passed in checks), sep="\n"
    )
    sys.exit(not all(passed for _, passed in checks))


if __name__ == "__main__":
    main()
