"""Tells the user at the start of a run what each rule's jobs share, and what keeps a GPU from filling."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..placement.place import Decision
from ..placement.sharing import describe_sharing
from .jobs import Job, format_label
from .planner import GPU_COUNTS

_MAX_MESSAGES = 10


def describe_rule_sharing(workflow: Any, decisions: dict[Job, Decision]) -> Iterator[str]:
    """Yield the messages for decisions, none of which is a rejection."""
    label_counts = Counter(map(format_label, decisions))
    # Jobs with equal requests have one Decision, so each is described once.
    samples = {(format_label(job), id(decision)): job for job, decision in decisions.items()}
    labels_by_text: dict[str, dict[str, None]] = {}
    required_values: Counter[str] = Counter()
    for (label, _), job in samples.items():
        request, sharing = (placement := decisions[job].placements[0]).request, placement.sharing
        if sentences := describe_sharing(request, sharing):
            labels_by_text.setdefault(" ".join(sentences), {})[label] = None
        if request.gpus and (slot_count := min(sharing.max_slot_count, label_counts[label])) > 1:
            for name in "_nodes", *sorted(GPU_COUNTS):
                if isinstance(amount := job.resources.get(name), int):
                    required_values[name] = max(required_values[name], slot_count * amount)
    for text, (label, *others) in list(labels_by_text.items())[:_MAX_MESSAGES]:
        yield f"{label}{f' and {len(others)} more' * bool(others)}: {text}"
    if len(labels_by_text) > _MAX_MESSAGES:
        yield "gpuslurm plan shows what the remaining jobs share."
    for name, resource in workflow.global_resources.items():
        if isinstance(resource.value, int) and resource.value < required_values[name]:
            option = "--jobs " if name == "_nodes" else f"--resources {name}="
            yield (
                f"{option}{resource.value} counts jobs, not GPUs, so a shared allocation cannot fill. "
                f"Pass at least {option}{required_values[name]}, and limit the GPUs with --gpuslurm-max-gpus."
            )
