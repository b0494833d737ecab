"""Queries and parsers for nvidia-smi, rocm-smi and amd-smi, and selection of a job's devices."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

MIB = 2**20
_CSV_FORMAT = "--format=csv,noheader,nounits"
NVIDIA_PROCESS_QUERY = ("nvidia-smi", "--query-compute-apps=gpu_uuid,pid,used_memory", _CSV_FORMAT)
QUERY_COMPUTE_MODE = ("nvidia-smi", "--query-gpu=compute_mode", _CSV_FORMAT)
SHARING_VARIABLE = "GPUSLURM_JOBS_PER_GPU"
_VISIBLE_DEVICES_VARIABLES = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "ROCR_VISIBLE_DEVICES"}


@dataclass(frozen=True)
class DeviceSample:
    """One sample of one GPU. Sizes are in MiB, utilization in percent."""

    uuid: str
    name: str | None = None
    utilization: float | None = None
    used_memory: float | None = None
    total_memory: float | None = None


def _parse_number(value: object, maximum: float = 2**24, divisor: int = 1) -> float | None:
    """Return value / divisor, or None for the tools' unknowns: `[N/A]`, or a result above maximum."""
    match = re.fullmatch(r"\d+(\.\d+)?", str(value).strip())
    return number if match and (number := float(match[0]) / divisor) <= maximum else None


def parse_nvidia_smi(text: str) -> list[DeviceSample]:
    rows = re.findall(r"^(\d+), *([^,\n]+), *(.+), *([^,\n]+), *([^,\n]+), *([^,\n]+)$", text, re.MULTILINE)
    if [int(row[0]) for row in rows] != list(range(len(rows))):
        raise ValueError("the GPU indexes in nvidia-smi's output are not consecutive from 0")
    return [
        DeviceSample(uuid, name, _parse_number(utilization, 100), _parse_number(used), _parse_number(total))
        for _, uuid, name, utilization, used, total in rows
    ]


def parse_nvidia_processes(text: str, pids: Collection[int]) -> list[DeviceSample]:
    used: Counter[str] = Counter()
    for uuid, pid, memory in re.findall(r"^([^,\n]+), *(\d+), *(\d{1,7})\s*$", text, re.MULTILINE):
        if int(pid) in pids:
            used[uuid] += int(memory)
    return [DeviceSample(uuid, used_memory=memory) for uuid, memory in used.items()]


def parse_rocm_smi(text: str) -> list[DeviceSample]:
    output = json.loads(text[text.index("{") : text.rindex("}") + 1])
    names = sorted((name for name in output if name.startswith("card")), key=lambda name: int(name[4:]))
    devices = [{key.lower(): value for key, value in output[name].items()} for name in names]
    # ROCm indexes devices by topology node, which can differ from rocm-smi's order.
    devices.sort(key=lambda device: _parse_number(device.get("node id")) or 0)
    return [
        DeviceSample(
            "GPU-" + str(device.get("unique id")).removeprefix("0x").zfill(16),
            None if device.get("card series", "N/A") == "N/A" else str(device["card series"]),
            _parse_number(device.get("gpu use (%)"), 100),
            _parse_number(device.get("vram total used memory (b)"), divisor=MIB),
            _parse_number(device.get("vram total memory (b)"), divisor=MIB),
        )
        for device in devices
    ]


def parse_amd_smi(text: str) -> list[DeviceSample]:
    def get_value(entry: Any, *keys: str) -> Any:
        for key in (*keys, "value"):
            entry = entry.get(key) if isinstance(entry, dict) else entry
        return entry

    output = json.loads(text)
    return [
        DeviceSample(
            str(device["gpu"]),
            utilization=_parse_number(get_value(device, "usage", "gfx_activity"), 100),
            used_memory=_parse_number(get_value(device, "mem_usage", "used_vram")),
            total_memory=_parse_number(get_value(device, "mem_usage", "total_vram")),
        )
        for device in (output["gpu_data"] if isinstance(output, dict) else output)
    ]


_NVIDIA_FIELDS = "index,uuid,name,utilization.gpu,memory.used,memory.total"
_ROCM_OPTIONS = ("--showuse", "--showmeminfo", "vram", "--showproductname", "--showuniqueid", "--json")
# For each vendor, the commands that list devices, each with its parser, in order of preference.
DEVICE_QUERIES: dict[str, dict[tuple[str, ...], Callable[[str], list[DeviceSample]]]] = {
    "nvidia": {("nvidia-smi", f"--query-gpu={_NVIDIA_FIELDS}", _CSV_FORMAT): parse_nvidia_smi},
    "amd": {
        ("rocm-smi", *_ROCM_OPTIONS): parse_rocm_smi,
        ("amd-smi", "metric", "--usage", "--mem-usage", "--json"): parse_amd_smi,
    },
}


def _parse_ids(env: Mapping[str, str], variable: str) -> list[str]:
    return re.findall(r"[^,\s]+", env.get(variable, ""))


def has_shared_device(env: Mapping[str, str]) -> bool:
    """Return whether env indicates MIG, shards, MPS or slots, where a device's totals include other jobs."""
    is_mig = "MIG-" in env.get(_VISIBLE_DEVICES_VARIABLES["nvidia"], "")
    return is_mig or bool(
        env.keys() & {"SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", SHARING_VARIABLE}
    )


def select_job_devices(
    samples: list[DeviceSample], env: Mapping[str, str], vendor: str
) -> dict[str, DeviceSample]:
    """Return the samples of the job's devices, by their IDs in env. Return {} if the IDs are ambiguous."""
    allocated = _parse_ids(env, "SLURM_JOB_GPUS")
    ids = _parse_ids(env, _VISIBLE_DEVICES_VARIABLES[vendor]) or allocated
    if has_shared_device(env):
        return {}
    if not all(map(str.isdecimal, ids)):
        matches = {name: [sample for sample in samples if sample.uuid.startswith(name)] for name in ids}
        return {name: matches[name][0] for name in ids if len(matches[name]) == 1}
    if len(ids) == len(samples) == len(allocated or ids):
        return dict(zip(ids, samples, strict=True))
    # The tool also lists other jobs' devices, so its indexes must match both the job's and Slurm's.
    reindexed = allocated and set(ids) != set(allocated)
    # By default CUDA indexes the fastest model first, whereas the tool uses PCI bus order.
    mixed = len({sample.name for sample in samples}) > 1 and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if reindexed or (mixed and vendor == "nvidia") or any(int(index) >= len(samples) for index in ids):
        return {}
    return {index: samples[int(index)] for index in ids}
