"""Computes the larger request for a retry after a job has exhausted a resource."""

import re
from bisect import bisect_left
from dataclasses import replace

from ..model.request import Request
from ..model.site import Site
from .place import place_request

_GPU_OUT_OF_MEMORY = re.compile(
    r"\b(CUDA|HIP|cuda|hip)\b.{0,40}\bout of memory"  # PyTorch, and the runtimes' own text
    r"|torch\.(cuda\.)?OutOfMemoryError|cupy\.cuda\.memory\.OutOfMemoryError"
    r"|OOM when allocating tensor.*GPU|Allocator \(GPU_\w+\) ran out of memory"  # TensorFlow
    r"|RESOURCE_EXHAUSTED:.{0,200}?(Out of memory|Failed to allocate)"  # JAX
    r"|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED"
    r"|hipErrorOutOfMemory|hipErrorMemoryAllocation|HIP_ERROR_OutOfMemory|HIPBLAS_STATUS_ALLOC_FAILED"
)


def has_gpu_oom_error(log: str) -> bool:
    return bool(_GPU_OUT_OF_MEMORY.search(log))


def find_next_gpumem(request: Request, exhausted_size: int, site: Site) -> int | None:
    """Return the memory of the smallest GPU type above exhausted_size that request allows, or None."""
    sizes = {gpu_type: site.get_gpumem(gpu_type) or 0 for gpu_type in site.gpu_types}
    for size in sorted({size for size in sizes.values() if size > exhausted_size}):
        if choices := place_request(replace(request, gpumem=size), site).choices:
            return min(sizes.get(gpu_type) or size for gpu_type in choices[0].gpu_types)
    return None


def double_resource(request: Request, field: str, value: int, site: Site) -> int | None:
    """Return the largest value for field that site accepts, above value and at most twice it, or None."""

    def is_placeable(amount: int) -> bool:
        return bool(place_request(escalate_resources(request, {field: amount}), site).placements)

    amounts = range(2 * value, value, -1)
    index = bisect_left(amounts, True, key=is_placeable)
    return amounts[index] if index < len(amounts) else None


def escalate_resources(request: Request, minimums: dict[str, int]) -> Request:
    changes = {field: max(value, getattr(request, field) or 0) for field, value in minimums.items()}
    return replace(request, **changes) if changes else request  # type: ignore[arg-type]
