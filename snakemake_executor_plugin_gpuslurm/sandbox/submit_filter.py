"""Generates job_submit.lua: a table of the site's settings, followed by submit_filter.lua."""

from collections.abc import Mapping
from pathlib import Path

from ..model.site import Route, Site


def format_submit_filter(site: Site, auto_partitions: Mapping[str, Route]) -> str:
    """Return the Lua source. auto_partitions has the route of each partition for jobs that name none."""
    partitions = [
        {"name": name, "gpu": bool(route.gpu_types), "constraint": route.constraint or ""}
        for name, route in auto_partitions.items()
    ]
    settings = {
        "type_required": site.gpu_type == "required" and all(map(site.get_slurm_type, site.gpu_types)),
        "rejects_mem": site.memory_flag != "mem" or "--mem" in site.omit,
        "rejects_mem_per_cpu": bool({"--mem", "--mem-per-cpu"} & set(site.omit)),
        "classes": dict.fromkeys(site.classes, True),
        "partitions": dict(enumerate(partitions, start=1)),
    }
    return f"local site = {_format_lua(settings)}\n" + Path(__file__).with_suffix(".lua").read_text()


def _format_lua(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{_format_lua(k)}] = {_format_lua(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return str(value).lower()
