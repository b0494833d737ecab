"""`gpuslurm sites`: the bundled sites, or one site's GPU types, routes and modules."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ..discovery.load import load_site
from ..errors import UserError
from ..model.site import Limits
from ..placement.rejection import format_spaced_size
from ..sites.detect import detect_site
from ..sites.document import read_document
from ..sites.load import BUNDLED_DIRECTORY, DISCOVERED, extends_discovered, list_bundled_names, read_chain
from ..slurm.configuration import query_cluster_name
from .options import SITE_VARIABLE, JsonOption, resolve_live_site
from .output import print_json, print_table, print_text
lazy from ..discovery.capacity import get_capacity
lazy from ..discovery.resolve import Resolution
lazy from ..model.request import Request
lazy from ..placement.place import place_request

_ROUTE_COLUMNS = ("cluster", "partition", "qos", "constraint", *Limits.list_file_keys(), "cards")


def run_command(
    name: Annotated[str | None, typer.Argument(help="A bundled site, a site file or `discovered`.")] = None,
    live: Annotated[
        bool | None,
        typer.Option("--live/--offline", help="Query Slurm and count free GPUs. Default: on that site."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the bundled sites, or show one site's GPU types and routes."""
    if not (name or live):
        paths = {name: BUNDLED_DIRECTORY / f"{name}.yaml" for name in list_bundled_names()}
        titles = {name: read_document(path).data.get("title") for name, path in paths.items()}
        return print_json(titles) if as_json else print_table(["Site", "Title"], titles.items())
    if name and not (_is_current_site(name) if live is None else live):
        site, free_gpus = load_site(name), None
        heading = site.title or site.name
    else:
        resolution = resolve_live_site(name)
        site, heading, free_gpus = resolution.site, resolution.description, _count_free_gpus(resolution)
    data = site.model_dump(mode="json", exclude_defaults=True)
    if as_json:
        return print_json(data | {"free_gpus": free_gpus})
    print_text(heading, "bold")
    gpu_types = {
        name: row | {"memory": format_spaced_size(site.get_gpumem(name)), "free": (free_gpus or {}).get(name)}
        for name, row in data.get("cards", {}).items()
    }
    modules = {kind: {"modules": names} for kind, names in data.get("modules", {}).items()}
    _print_section("GPU type", ("memory", "free", *Limits.list_file_keys()), gpu_types)
    _print_section("route", _ROUTE_COLUMNS, data.get("routes", {}))
    _print_section("jobs", ("modules",), modules)


def _is_current_site(name: str) -> bool:
    if name.strip().lower() == DISCOVERED or extends_discovered(read_chain(name)):
        return True
    if cluster := query_cluster_name():
        with suppress(UserError):  # If detection fails, show the named site offline.
            current = os.environ.get(SITE_VARIABLE, "").strip()
            if current.lower() in ("", DISCOVERED):
                current = (detect_site(cluster) or [""])[0]
            return bool(current and _list_site_files(current) & _list_site_files(name))
    return False


def _list_site_files(name: str) -> set[Path]:
    """Return the paths of site name and of its bases, except the shared `_*.yaml` fragments."""
    site_path, *bases = (document.path.resolve() for document in read_chain(name))
    return {site_path, *(path for path in bases if not path.name.startswith("_"))}


def _count_free_gpus(resolution: Resolution) -> dict[str, int | None]:
    site, cluster, free_gpus = resolution.site, resolution.cluster, {}
    for name in [] if cluster.has_private_nodes else site.gpu_types:
        choices = place_request(Request(gpus=1, models=(name,)), site).choices
        counts = [get_capacity(c, site, cluster.nodes).free for c in choices if name in c.gpu_types]
        free_gpus[name] = max(counts, default=None)
    return free_gpus


def _print_section(heading: str, columns: Sequence[str], rows: dict[str, dict[str, Any]]) -> None:
    columns = [column for column in columns if any(row.get(column) is not None for row in rows.values())]
    if cells := [[name, *(_format_cell(row.get(c)) for c in columns)] for name, row in rows.items()]:
        print_text()
        print_table([heading, *columns], cells)


def _format_cell(value: object) -> object:
    return " ".join(value) if isinstance(value, list) else "yes" if value is True else value
