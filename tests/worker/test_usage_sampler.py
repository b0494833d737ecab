import json
import os
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snakemake_executor_plugin_gpuslurm.usage.records import DeviceUsage, Usage
from snakemake_executor_plugin_gpuslurm.worker import gpu_tools, usage_sampler

NVIDIA_SMI_LINES = [f"{n}, GPU-{n}f3a, NVIDIA A100-SXM4-40GB, {n}0, {n}000, 40960" for n in range(4)]
ROCM = {"GPU use (%)": "7", "VRAM Total Memory (B)": str(2**36), "VRAM Total Used Memory (B)": str(2**30)}
AMD = {
    "gpu": 0,
    "usage": {"gfx_activity": {"value": 7, "unit": "%"}},
    "mem_usage": {"total_vram": {"value": 65536, "unit": "MB"}, "used_vram": {"value": 1024, "unit": "MB"}},
}


@pytest.fixture
def sample_job(tmp_path, monkeypatch):
    """Return a function that samples a job until `script` has run three times. $JOB is the job's PID."""
    monkeypatch.setattr(usage_sampler, "MIN_INTERVAL", 0.01)
    monkeypatch.setattr(usage_sampler, "QUERY_CPU_BUDGET", 1)
    monkeypatch.setattr(usage_sampler, "QUERY_TIMEOUT", 1)

    def run_sampler(script, tool="nvidia-smi", **env):
        (tmp_path / tool).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / tool).chmod(0o755)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
            env |= {"PATH": f"{tmp_path}:{os.defpath}", "JOB": str(job.pid)}
            sampler = usage_sampler.UsageSampler(job.pid, env, "nvidia" if tool == "nvidia-smi" else "amd")
            query_pids = set()
            while len(query_pids) < 3:
                time.sleep(sampler.poll())
                query_pids |= sampler.query_pids
        usage = sampler.finish(None)
        assert not sampler.query_pids
        return usage

    return run_sampler


@pytest.mark.parametrize(
    ("device_count", "visible", "allocated", "expected_indexes"),
    [
        (4, "2", "2", [2]),
        (4, "1,3", "", [1, 3]),
        (4, "", "3", [3]),
        (2, "0,1", "2,3", [0, 1]),  # A cgroup hides the others.
        (4, "GPU-2f", "2", [2]),
        (4, "0", "3", []),
        (4, "7", "7", []),
        (1, "", "", []),
        (1, "-1", "0", []),
        (1, "MIG-5c89852c", "0", []),
    ],
)
def test_select_job_devices(device_count, visible, allocated, expected_indexes):
    samples = gpu_tools.parse_nvidia_smi("\n".join(NVIDIA_SMI_LINES[:device_count]))
    env = {"CUDA_VISIBLE_DEVICES": visible, "SLURM_JOB_GPUS": allocated}
    selected = gpu_tools.select_job_devices(samples, env, "nvidia")
    assert [sample.used_memory for sample in selected.values()] == [n * 1000 for n in expected_indexes]


def test_nvidia_usage(sample_job):
    usage = sample_job("echo '{}'".format("\n".join(NVIDIA_SMI_LINES)), CUDA_VISIBLE_DEVICES="2")
    assert usage.devices == (DeviceUsage("NVIDIA A100-SXM4-40GB", 40960, 2000, 20, 20),)


@pytest.mark.parametrize(
    ("tool", "output"), [("rocm-smi", {"card0": ROCM}), ("amd-smi", [AMD]), ("amd-smi", {"gpu_data": [AMD]})]
)
def test_amd_usage(sample_job, tool, output):
    usage = sample_job(f"echo '{json.dumps(output)}'", tool, ROCR_VISIBLE_DEVICES="0")
    assert Usage.from_dict(json.loads(json.dumps(usage.to_dict()))) == usage
    assert usage.devices == (DeviceUsage(None, 65536, 1024, 7, 7),)


def test_mig_usage_counts_only_the_jobs_processes(sample_job):
    usage = sample_job(
        'echo "GPU-0f, $JOB, 700"; echo "GPU-0f, 1, 9000"', CUDA_VISIBLE_DEVICES="MIG-5c89852c"
    )
    assert usage.devices == (DeviceUsage(peak_memory=700),)


@pytest.mark.parametrize(
    "script", ["exit 9", r"printf '\377,,'", "exec sleep 600", "echo '0, GPU-0f, A100, [N/A], [N/A], [N/A]'"]
)
def test_failed_query_leaves_device_usage_unknown(sample_job, script):
    usage = sample_job(script, CUDA_VISIBLE_DEVICES="0")
    assert (usage.sample_count, bool(usage.failed_sample_count), bool(usage.peak_mem)) == (0, True, True)
    assert all(device.is_used is None for device in usage.devices)


def test_first_poll_takes_no_sample():
    sampler = usage_sampler.UsageSampler(os.getpid(), {}, "nvidia")
    assert sampler.poll() > 0
    assert sampler.finish(None) == Usage()


def test_peak_mem_sums_the_process_tree(monkeypatch):
    monkeypatch.setattr(usage_sampler, "MIN_INTERVAL", 0)
    program = "import os; os.fork(); held = b'x' * 2**26; os.write(1, b'.'); os.read(0, 1)"
    with psutil.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.read(2)
        sampler = usage_sampler.UsageSampler(job.pid, {}, None)
        sampler.poll()
    assert 128 < sampler.finish(None).peak_mem < 192


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text().filter(lambda text: not {",", "\n"} & set(text)))
def test_any_utilization_is_a_percentage_or_unknown(text):
    for device in gpu_tools.parse_nvidia_smi(f"0, GPU-0f, A100, {text}, 5, 40960"):
        assert device.utilization is None or 0 <= device.utilization <= 100
