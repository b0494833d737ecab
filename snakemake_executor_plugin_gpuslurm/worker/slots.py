"""Divides a shared allocation's GPUs, cores and host memory among its slots."""

import re
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress

import psutil

from ..protocol.messages import Batch, TaskSpec
from . import process_tree
from .environment import DEVICE_VARIABLES, build_container_variables
from .gpu_tools import MIB, QUERY_COMPUTE_MODE, SHARING_VARIABLE

# By default, JAX and TensorFlow reserve most of a GPU's memory when they start.
_FRAMEWORK_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_MEMORY_LIMIT_FRACTION = 0.9


def is_gpu_exclusive(batch: Batch) -> bool:
    """Return whether slots would share a GPU whose compute mode allows only one process."""
    if batch.vendor == "nvidia" and batch.slot_count > batch.gpu_set_count:
        with suppress(OSError, subprocess.SubprocessError):
            return "exclusive" in subprocess.check_output(QUERY_COMPUTE_MODE, text=True, timeout=30).lower()
    return False


def build_slot_variables(
    batch: Batch, spec: TaskSpec, slot_index: int, slot_count: int, env: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables that describe the slot, instead of the allocation, to the task of spec."""
    sizes = {"SLURM_CPUS_PER_TASK": spec.cpus, "SLURM_MEM_PER_NODE": spec.mem}
    variables = {name: str(value) for name, value in sizes.items() if value and name in env}
    has_task_count = env.keys() & {"SLURM_NTASKS", "SLURM_NTASKS_PER_NODE"}
    if (
        variables.get("SLURM_CPUS_PER_TASK") not in (None, env.get("SLURM_CPUS_PER_TASK"))
        and not has_task_count
    ):
        # srun would otherwise start as many tasks of that size as the allocation's cores can hold.
        variables["SLURM_NTASKS_PER_NODE"] = "1"
    if spec.cpus and "SLURM_TRES_PER_TASK" in env:  # srun exits if the two core counts differ.
        variables["SLURM_TRES_PER_TASK"] = re.sub(
            r"(?<=\bcpu[:=])\d+", str(spec.cpus), env["SLURM_TRES_PER_TASK"]
        )
    if slot_count > 1:
        variables["SLURM_OVERLAP"] = "1"  # A step would otherwise wait for the GPU of a neighbour's step.
    if batch.vendor and batch.gpu_set_count > 1:
        # HIP counts CUDA_VISIBLE_DEVICES within the devices that ROCR_VISIBLE_DEVICES leaves.
        visible = next(filter(env.get, DEVICE_VARIABLES), DEVICE_VARIABLES[batch.vendor == "amd"])
        start = slot_index % batch.gpu_set_count * batch.gpus_per_task
        for name in visible, *filter(env.get, ["SLURM_JOB_GPUS"]):
            # A site that allocates whole nodes may set no device list.
            ids = env[name].split(",") if env.get(name) else range(batch.gpu_set_count * batch.gpus_per_task)
            variables[name] = ",".join(map(str, ids[start : start + batch.gpus_per_task]))
    if batch.vendor and slot_count > batch.gpu_set_count:
        variables[SHARING_VARIABLE] = str(-(-slot_count // batch.gpu_set_count))
        for name, default in _FRAMEWORK_VARIABLES.items():
            forms = build_container_variables(name, env.get(name, default))
            variables |= {form: value for form, value in forms.items() if form not in env}
    return variables


def select_slot_cores(
    cores: Collection[int], allocated_count: int, slot_index: int, slot_count: int
) -> list[int]:
    """Return the slot's part of cores, or all of them if Slurm has not confined the allocation."""
    # Up to two hardware threads come with each core.
    if not slot_count <= allocated_count <= len(cores) <= 2 * allocated_count:
        return sorted(cores)
    return sorted(cores)[len(cores) * slot_index // slot_count : len(cores) * (slot_index + 1) // slot_count]


def get_memory_limit(env: Mapping[str, str]) -> int:
    """Return the allocation's host memory in MiB, or 0 if it has no limit."""
    per_cpu = int(env.get("SLURM_MEM_PER_CPU", 0)) * int(env.get("SLURM_CPUS_ON_NODE", 0))
    return int(env.get("SLURM_MEM_PER_NODE", per_cpu))


def find_memory_victim(requests: Mapping[int, int], limit: int) -> int | None:
    """Return the pid furthest over its MiB in requests, if the trees of all pids together are near limit."""
    trees = {pid: process_tree.list_live_descendants(pid) for pid in requests}
    # RSS is cheap to read, but counts a shared library once for each process.
    for read_memory, field in (psutil.Process.memory_info, "rss"), (psutil.Process.memory_full_info, "pss"):
        sizes = dict.fromkeys(trees, 0)
        for root_pid, pids in trees.items():
            for pid in pids:
                with suppress(psutil.Error):
                    sizes[root_pid] += getattr(read_memory(psutil.Process(pid)), field) // MIB
        if sum(sizes.values()) < _MEMORY_LIMIT_FRACTION * limit:
            return None
    victim = max(sizes, key=lambda pid: sizes[pid] - requests[pid])
    return victim if sizes[victim] > requests[victim] else None
