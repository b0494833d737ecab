"""Places a rule's resources on a bundled site, or on a site given as YAML text."""

from functools import cache

import yaml

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.model.site import Site
from snakemake_executor_plugin_gpuslurm.placement.place import place_request
from snakemake_executor_plugin_gpuslurm.placement.resources import read_request


@cache
def make_site(text):
    if ":" not in text:
        return load_site(text)
    return Site.model_validate({"name": "lab"} | yaml.load(text, yaml.BaseLoader))


def place_resources(site, threads=1, **resources):
    site = make_site(site) if isinstance(site, str) else site
    return place_request(read_request(resources, site, threads), site)


def get_best_placement(site, **resources):
    decision = place_resources(site, **resources)
    assert decision.placements, decision.rejection
    return decision.placements[0]


def get_flags(site, **resources):
    return set(get_best_placement(site, **resources).flags)


def list_chosen_gpu_types(site, **resources):
    """Return the GPU types of all first choices, best first."""
    return [name for placement in place_resources(site, **resources).choices for name in placement.gpu_types]
