"""Lists the rules that would benefit from `reuse_allocation`."""

from collections import defaultdict
from dataclasses import replace

from ..model.request import Request
from ..usage.records import Record

_MAX_RULES_NAMED = 10


class ReuseHint:
    def __init__(self) -> None:
        self._excess_wait_seconds: defaultdict[str, float] = defaultdict(float)
        self._job_count = 0
        self._rules_without_runtime: set[str] = set()

    def add_record(self, record: Record, request: Request) -> None:
        """Count record if request leaves reuse undeclared and could share an allocation."""
        if record.outcome == "ok" and request.reuse is None and replace(request, reuse=True).is_shareable:
            self._job_count += 1
            excess_seconds = (record.queue_seconds or 0) - (record.elapsed_seconds or 0)
            self._excess_wait_seconds[record.rule] += excess_seconds
            if not request.runtime:
                self._rules_without_runtime.add(record.rule)

    def format_lines(self) -> list[str]:
        """Return the hint, or no lines if no rule's total queue time exceeds its total run time."""
        excess = self._excess_wait_seconds
        rules = sorted((rule for rule in excess if excess[rule] > 0), key=excess.__getitem__, reverse=True)
        if not rules or self._job_count < 2:
            return []
        named = rules[:_MAX_RULES_NAMED]
        more = f" and {len(rules) - len(named)} more" * (rules != named)
        runtime = ", runtime=MINUTES" * bool(self._rules_without_runtime.intersection(named))
        return [
            f"Jobs of rule{'s' * (len(rules) > 1)} {', '.join(named)}{more} waited longer than they ran. "
            "If they can share a Slurm job id, pass --gpuslurm-reuse, or add to the rule's resources:",
            f"    reuse_allocation=True{runtime}",
        ]
