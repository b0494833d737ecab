"""Finds the entries of a conda environment file that would prevent a job from using its GPU."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from ..model.units import Version, format_version
from .deployment import get_conda_file
from .planner import Planner

_MAX_ENTRY_LENGTH = 1000
_MAX_PROBLEMS_SHOWN = 3
# Packages whose own version is CUDA's.
_CUDA_PACKAGE = re.compile(
    r"(nvidia-|pytorch-)?cuda(-?toolkit(-dev)?|-(version|runtime|cudart|libraries|nvcc|compiler|python)(-dev)?)?"
)
# cu130, cuda_130h63bc95c_0, cuda13x, cuda-13.0.0; and cu92 for 9.2.
_CUDA_TAG = re.compile(r"(?<![a-z])cu(?:da[_-]?)?(1\d|2\d|[7-9])")
_CPU_TAG = re.compile(r"(?<![a-z])cpu(?![a-z])")
_FRAMEWORK = re.compile(r"(py|lib)?torch(vision|audio)?|tensorflow(-base)?|jax(lib)?")
_GPU_TAG = re.compile(r"(?<![a-z])(cu\d|cuda|gpu|rocm)")
_SPEC = re.compile(r"(?:.*::)?([\w.-]+)\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class _Entry:
    """A package, a channel or a pip option, in lower case."""

    text: str
    is_pip: bool
    name: str
    constraint: str
    """Version, build and extras."""

    @property
    def has_gpu_tag(self) -> bool:
        return bool(_GPU_TAG.search(self.name + self.constraint))

    @classmethod
    def parse(cls, value: str, is_pip: bool) -> _Entry:
        text = " ".join(value[:_MAX_ENTRY_LENGTH].partition(" #")[0].split())
        spec = _SPEC.fullmatch(text.lower().replace("%2b", "+"))
        return cls(text, is_pip, *((spec[1].replace("_", "-"), spec[2]) if spec else ("", "")))


def _parse_entries(env_text: str | bytes) -> Iterator[_Entry]:
    def get_list(mapping: object, key: str) -> list[object]:
        value = mapping.get(key) if isinstance(mapping, dict) else None
        return value if isinstance(value, list) else []

    try:
        env = yaml.load(env_text, yaml.BaseLoader)
    except yaml.YAMLError, RecursionError:
        return  # Conda reports the syntax error.
    dependencies = get_list(env, "dependencies")
    pip = next(filter(None, (get_list(entry, "pip") for entry in dependencies)), [])
    for values, is_pip in (dependencies + get_list(env, "channels"), False), (pip, True):
        yield from (_Entry.parse(value, is_pip) for value in values if isinstance(value, str))


def _get_min_cuda_version(entry: _Entry) -> int:
    """Return the oldest major version of CUDA that entry allows, or 0."""
    if _CUDA_PACKAGE.fullmatch(entry.name):
        versions = re.sub(r"\[[a-z,\s-]*\]|(<=?|!=)\s*[\d.*]+", "", entry.constraint)
        bounds = [re.match(r"""(?:[\s,=>~'"\[]|version)*(\d\d?)\b""", term) for term in versions.split("|")]
        return min(int(bound[1]) if bound else 0 for bound in bounds)
    return max(map(int, _CUDA_TAG.findall(entry.text.lower().replace("%2b", "+"))), default=0)


def _suggest_gpu_build(entry: _Entry, entries: list[_Entry], has_gpu_software: bool) -> str | None:
    name = entry.name.removesuffix("-cpu")
    if name == "cpuonly":
        return "Remove it."
    if entry.name == "tensorflow" and not entry.is_pip:
        has_gpu_build = any(e.name.startswith("tensorflow") and e.has_gpu_tag for e in entries)
        return None if has_gpu_build else "Use tensorflow-gpu."
    if name == entry.name and not _CPU_TAG.search(entry.constraint):
        return None
    if entry.name.startswith("-"):
        has_gpu_pin = any(e.is_pip and _GPU_TAG.search(e.constraint) for e in entries)
        return None if has_gpu_pin else "Use the index of a GPU build."
    # A CPU build of a side library, such as Arrow, is usual and harmless.
    if _FRAMEWORK.fullmatch(name) or not (has_gpu_software or "arrow" in name or "parquet" in name):
        return f"Use a GPU build of {name}."
    return None


def find_conda_problems(env_text: str | bytes, site_cuda: Version | None, is_gpu_rule: bool) -> list[str]:
    """Return a message for each problem in env_text, to be prefixed with the file's name."""
    entries = list(dict.fromkeys(_parse_entries(env_text)))
    problems = [
        f"pins CUDA {major} ({entry.text}), but the nodes run CUDA {format_version(site_cuda)}, "
        f"so it will not see the GPU. Pin a build for CUDA {site_cuda[0]}."
        for entry in entries
        if site_cuda and (major := _get_min_cuda_version(entry)) > site_cuda[0]
    ]
    has_gpu_software = any(_FRAMEWORK.fullmatch(entry.name) or entry.has_gpu_tag for entry in entries)
    return problems + [
        f"gives a GPU rule a build that may run on the CPU alone ({entry.text}). {remedy}"
        for entry in entries
        if is_gpu_rule and (remedy := _suggest_gpu_build(entry, entries, has_gpu_software))
    ]


def find_conda_warnings(jobs: Iterable[tuple[Any, bool]], planner: Planner) -> list[str]:
    """Return the warnings for jobs, which pairs each job or group with whether it gets a GPU."""
    rules: dict[Any, dict[bool, dict[str, Any]]] = {}
    for submitted, has_gpu in jobs:
        for job in submitted.jobs if submitted.is_group() else [submitted]:
            if file := get_conda_file(job):
                # A member of a GPU group need not be a GPU rule itself.
                is_gpu_rule = has_gpu and (job is submitted or planner.build_request(job).gpus > 0)
                rules.setdefault(file, {}).setdefault(is_gpu_rule, {})[job.rule.name] = job.rule
    warnings = []
    for file, by_gpu_use in rules.items():
        workflow = next(rule.workflow for by_name in by_gpu_use.values() for rule in by_name.values())
        try:
            with workflow.sourcecache.open(file, "rb") as stream:
                text = stream.read()
        except Exception:  # Snakemake reports a file that it cannot read, if it needs it.
            continue
        names = list(by_gpu_use.get(True) or by_gpu_use[False])
        prefix = f"Rule{'s' * (len(names) > 1)} {', '.join(names)}: {file.get_path_or_uri(secret_free=True)}"
        problems = find_conda_problems(text, planner.site.cuda, True in by_gpu_use)
        warnings += [f"{prefix} {problem}" for problem in problems[:_MAX_PROBLEMS_SHOWN]]
        if len(problems) > _MAX_PROBLEMS_SHOWN:
            warnings[-1] += f" It has {len(problems) - _MAX_PROBLEMS_SHOWN} more such entries."
    return warnings
