"""Formats a rejection: the request, the available GPU types, each mismatch and the remedy."""

from difflib import get_close_matches
from shlex import quote

from ..model.request import Request
from ..model.site import Site
from ..model.units import GIB, format_duration, format_size, format_version
from .candidates import score_mismatches
from .compatibility import OTHER_MODEL, Mismatches

_MAX_ROWS = 4


def format_spaced_size(mib: int | None) -> str:
    return f"{round(mib / GIB, 1):g} GB" if mib else "? GB"


def _describe_request(request: Request) -> str:
    if not request.gpus:
        parts = [f"{request.node_cpus} core{'s' * (request.node_cpus > 1)}"]
        parts += [f"{format_size(request.node_mem)} of memory"] if request.node_mem else []
        parts += [f"{format_duration(request.runtime)} of run time"] if request.runtime else []
        return " and ".join(parts)
    is_plural = request.gpus > 1
    words = [str(request.gpus), " or ".join(request.models)[:200], "GPUs" if is_plural else "GPU"]
    if request.gpumem:
        words.append(f"with at least {format_spaced_size(request.gpumem)}{' each' * is_plural}")
    words += [f"on {request.nodes} nodes"] if request.nodes != 1 else []
    words += [f"for CUDA {format_version(request.cuda)}"] if request.cuda else []
    return " ".join(filter(None, words))


def format_rejection(request: Request, site: Site, mismatches: Mismatches) -> str:
    candidates = {name: reasons for name, reasons in mismatches.items() if OTHER_MODEL not in reasons}
    if not candidates:
        available = _describe_available_types(request, site)
        return f"asks for {_describe_request(request)}, which {site.name} does not have.\n{available}"
    largest_first = sorted(candidates, key=lambda name: -((name and site.get_gpumem(name)) or 0))
    nearest = min(largest_first, key=lambda name: score_mismatches(candidates[name]))
    too_small = all(reasons[0].reason in ("too small", "size unknown") for reasons in candidates.values())
    other_resources = [m.requested for m in candidates[nearest] if m.requested and request.gpus]
    requested = " and ".join([_describe_request(request), *other_resources])
    lines = [f"asks for {requested}, which {site.name} {'does not have' if too_small else 'cannot give'}."]
    shown = largest_first if len(largest_first) <= _MAX_ROWS else largest_first[:2]
    shown = list(dict.fromkeys([*shown, nearest]))
    width = max(map(len, shown))
    for name in shown:
        label = f"{name:{width}}  {format_spaced_size(site.get_gpumem(name)):>7}   " if name else ""
        lines.append(f"  {label}{', '.join(mismatch.reason for mismatch in candidates[name])}")
    if hidden_count := len(candidates) - len(shown):
        lines.append(f"  and {hidden_count} smaller models (gpuslurm sites {quote(site.origin)})")
    return "\n".join([*lines, " ".join(dict.fromkeys(m.remedy for m in candidates[nearest]))])


def _describe_available_types(request: Request, site: Site) -> str:
    if not site.gpu_types:
        return "It has no GPUs that you may use. Set gpus=0, or add its GPUs to `cards` in a site file."
    sizes = ", ".join(f"{name} ({format_spaced_size(site.get_gpumem(name))})" for name in site.gpu_types)
    classes = f", and the classes {', '.join(site.classes)}" if site.classes else ""
    names = {name.lower(): name for name in (*site.gpu_types, *site.classes)}
    matches = get_close_matches(request.models[0].lower()[:100], names, n=1, cutoff=0.8)
    suggestion = f"Did you mean {names[matches[0]]}? " if matches else ""
    return f"  It has {sizes}{classes}.\n{suggestion}Add one of these to gpu_model, or ask by gpumem instead."
