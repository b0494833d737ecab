import pytest

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.model.request import Request
from snakemake_executor_plugin_gpuslurm.placement.escalation import (
    double_resource,
    find_next_gpumem,
    has_gpu_oom_error,
)

HAZEL = load_site("hazel")


@pytest.mark.parametrize(
    "line",
    [
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB",
        "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1.00 GiB.",
        "RuntimeError: CUDA error: out of memory",
        "OOM when allocating tensor with shape[8,8] on /job:localhost/device:GPU:0 by allocator",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1073741824 bytes.",
        "failed to allocate 10.00G from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000 bytes",
        "error: hipErrorOutOfMemory",
    ],
)
def test_gpu_oom_messages_are_detected(line):
    assert has_gpu_oom_error(f"epoch 1\n{line}\n")


@pytest.mark.parametrize(
    "line",
    [
        "java.lang.OutOfMemoryError: Java heap space",
        "DefaultCPUAllocator: can't allocate memory",
        "OOM when allocating tensor with shape[8] on /job:localhost/device:CPU:0 by allocator cpu",
        "chip-seq sorter: out of memory",
    ],
)
def test_host_oom_messages_are_ignored(line):
    assert not has_gpu_oom_error(line)


@pytest.mark.parametrize(
    ("job_request", "exhausted_gb", "expected"),
    [
        (Request(gpus=1), 8, 24),  # The 16 GB GPU is Pascal.
        (Request(gpus=4), 8, 40),  # The 24 GB GPUs are two per node.
        (Request(gpus=1, models=("a30", "h100")), 24, 80),
        (Request(gpus=1, models=("a30",)), 24, None),
        (Request(gpus=1), 141, None),
    ],
)
def test_find_next_gpumem(job_request, exhausted_gb, expected):
    assert find_next_gpumem(job_request, exhausted_gb * 1024, HAZEL) == (expected and expected * 1024)


@pytest.mark.parametrize(("hours", "expected"), [(1, 2), (72, 96), (96, None)])
def test_runtime_doubles_up_to_the_limit(hours, expected):
    assert double_resource(Request(gpus=1, runtime=hours * 60), "runtime", hours * 60, HAZEL) == (
        expected and expected * 60
    )
