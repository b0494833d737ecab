"""Checks random requests on bundled and random sites against the GPUs that the flags allow in Slurm."""

import random
import re

import pytest
from placement.helpers import make_site, place_resources

from snakemake_executor_plugin_gpuslurm.errors import UserError
from snakemake_executor_plugin_gpuslurm.model.site import Site
from snakemake_executor_plugin_gpuslurm.model.units import parse_size
from snakemake_executor_plugin_gpuslurm.sites.load import list_bundled_names

GPU_NAMES = ["t4", "a10", "a100", "a100-80gb", "v100-16", "v100-32", "h100", "h100_1g.10gb", "mi210", "odd"]


def make_random_site(rng):
    def choose_options(**options):
        return {name: rng.choice(values) for name, values in options.items() if rng.random() < 0.3}

    names = rng.sample(GPU_NAMES, rng.randint(1, 6))
    gpu_types = {
        name: choose_options(
            type=["", name.split("-")[0]], per_node=[1, 2, 8], on_request=[True], max_cpus=[8]
        )
        | (
            {"features": [f"f{name}", *rng.sample(["x", "y"], rng.randint(0, 1))]}
            if rng.random() < 0.6
            else {}
        )
        for name in names
    }
    routes = {
        f"route{index}": {
            "partition": rng.choice("pqr"),
            "cards": rng.sample(names, rng.randint(1, len(names))),
        }
        | choose_options(qos=["fast", "slow"], max_runtime=["1h", "1d"], max_gpus=[2], min_cpus_per_gpu=[4])
        | choose_options(on_request=[True, False], max_mem=["64GB"])
        for index in range(rng.randint(0, 4))
    }
    site_options = choose_options(
        gpu_flag=["gpus", "gpus-per-node", "none"],
        gpu_type=["required", "never"],
        gpumem_gres=["vram"],
        memory_flag=["mem-per-cpu"],
        prefer=names,
    )
    return Site.model_validate({"cards": gpu_types, "routes": routes, **site_options})


def make_random_resources(rng, site):
    models = sorted(
        {
            site.get_identity(gpu_type).model.name
            for gpu_type in site.gpu_types
            if site.get_identity(gpu_type).model
        }
    )
    options = {
        "gpumem": [8, 16, 20, 40, 48, 80, 100, 300],
        "gpu_model": ["|".join(rng.choices([*models, "a100"], k=rng.randint(1, 2)))],
        "runtime": [1, 55, 60, 119, 1435, 2000, 6000, 30000],
        "threads": [2, 16, 64, 500],
        "mem_mb": [1000, 100_000, 600_000, 9_000_000],
        "cuda_version": ["11.0", "12.4", "13.0"],
        "reuse_allocation": [True],
    }
    resources = {name: rng.choice(values) for name, values in options.items() if rng.random() < 0.35}
    nodes = rng.choice([1, 1, 1, 2])
    return resources | {"nodes": nodes, "gpus": nodes * rng.choice([0, 1, 1, 1, 2, 4, 8])}


def evaluate_constraint(constraint, features):
    """Evaluate constraint as Slurm does: from left to right, with one level of parentheses."""
    constraint = re.sub(r"\((.*?)\)", lambda group: str(evaluate_constraint(group[1], features)), constraint)
    result = True
    for operator, name in re.findall(r"([&|])([^&|]+)", f"&{constraint}"):
        is_present = name == "True" or name in features
        result = (result and is_present) if operator == "&" else (result or is_present)
    return result


def parse_gpu_options(options):
    """Return the GRES type, the GPU count per node and the other GRES in options."""
    gres = dict(entry.split(":", 1) for entry in options.get("--gres", "").split(",") if entry)
    gpus = gres.pop("gpu", None) or options.get("--gpus") or options.get("--gpus-per-node") or "0"
    gres_type, _, count = gpus.rpartition(":")
    return gres_type, int(count), gres


def list_allocatable_types(placement, site):
    options = dict(placement.options)
    gres_type, count, gres = parse_gpu_options(options)
    min_gpumem = parse_size(gres[site.gpumem_gres]) if site.gpumem_gres in gres else 0
    cpus = int(options.get("--cpus-per-task", 1))
    mem = int(options.get("--mem", "0M")[:-1]) + cpus * int(options.get("--mem-per-cpu", "0M")[:-1])
    partitions = set(filter(None, options.get("--partition", "").split(",")))
    # If the submit filter selects the partition, only the site file gives a route's GPU types.
    routes = [r for n, r in site.routes.items() if partitions & {*r.partitions} or n in placement.routes]
    nodes = [(gpu_type, route.constraint) for route in routes for gpu_type in site.get_route_gpu_types(route)]
    return {
        name
        for name, feature in nodes or [(gpu_type, None) for gpu_type in site.gpu_types]
        if (gpu_type := site.gpu_types[name])
        and gres_type in ("", site.get_slurm_type(name))
        and evaluate_constraint(options.get("--constraint", "True"), {*gpu_type.features, feature})
        and (site.get_gpumem(name) or min_gpumem) >= min_gpumem
        and count <= (gpu_type.per_node or count)
        and cpus <= (gpu_type.max_cpus or cpus)
        and mem <= (gpu_type.max_mem or mem) + cpus
    }


def is_in_partition(gpu_type, partition, site):
    return any(
        partition in route.partitions and gpu_type in site.get_route_gpu_types(route)
        for route in site.routes.values()
    )


def check_gpu_types(gpu_types, resources, site):
    assert gpu_types
    defaults = [gpu_type for gpu_type in site.gpu_types if not site.gpu_types[gpu_type].on_request]
    default_routes = [route for route in site.routes.values() if not route.on_request]
    defaults = [
        gpu_type
        for gpu_type in defaults
        if not site.routes or any(gpu_type in site.get_route_gpu_types(r) for r in default_routes)
    ]
    kinds = {(site.get_vendor(gpu_type), bool(site.get_identity(gpu_type).slice)) for gpu_type in defaults}
    for gpu_type in gpu_types:
        model, is_slice, vendor = (
            site.get_identity(gpu_type).model,
            site.get_identity(gpu_type).slice,
            site.get_vendor(gpu_type),
        )
        if "gpumem" in resources and not (site.gpumem_gres and site.get_gpumem(gpu_type) is None):
            assert site.get_gpumem(gpu_type) >= resources["gpumem"] * 1024
        if "cuda_version" in resources and model:
            assert model.supports_cuda(tuple(map(int, resources["cuda_version"].split("."))))
        if "gpu_model" in resources:
            assert model.name in resources["gpu_model"].split("|") and not is_slice
        else:
            assert not site.gpu_types[gpu_type].on_request
            assert not (is_slice and (vendor, False) in kinds)
            assert not (vendor == "amd" and ("nvidia", False) in kinds)


def check_decision(resources, site):
    decision = place_resources(site, **resources)
    assert bool(decision.placements) != bool(decision.rejection)
    for placement in decision.placements:
        options, runtime = dict(placement.options), resources.get("runtime", 0)
        gres_type, count, _ = parse_gpu_options(options)
        assert int(options.get("--time", 0)) == runtime
        assert int(options.get("--cpus-per-task", 10_000)) >= resources.get("threads", 1)
        assert runtime + placement.sharing.padding_minutes <= max(60, 2 * runtime)
        for route in filter(None, map(site.routes.get, placement.routes)):
            assert not route.on_request
            assert runtime + placement.sharing.padding_minutes <= (route.max_runtime or 10**9)
            assert bool(route.gpu_types) == bool(resources["gpus"])
        if not resources["gpus"]:
            assert (count, placement.vendor) == (0, None)
            continue
        assert count == 0 if site.gpu_flag == "none" else count * resources["nodes"] >= resources["gpus"]
        assert not (gres_type and site.gpu_type == "never")
        gpu_types = list_allocatable_types(placement, site)
        check_gpu_types(gpu_types, resources, site)
        for partition in (
            (placement.get_option("--partition") or "").split(",") if resources["nodes"] > 1 else []
        ):
            in_partition = [
                gpu_type
                for gpu_type in gpu_types
                if not partition or is_in_partition(gpu_type, partition, site)
            ]
            assert len({site.get_identity(gpu_type).model or gpu_type for gpu_type in in_partition}) <= 1
        assert {site.get_vendor(gpu_type) for gpu_type in gpu_types} == {placement.vendor}
    return decision


def apply_remedy(rejection, resources):
    """Return resources with the values from the last line of rejection, or {} if it gives none."""
    remedy = rejection.splitlines()[-1]
    changes = dict(
        re.findall(r"(?:Lower|Set) (\w+) to (\w+) or", remedy) + re.findall(r'(\w+)="(.*?)"', remedy)
    )
    return changes and resources | changes | {
        "threads": int(changes.get("threads", resources.get("threads", 1)))
    }


@pytest.mark.parametrize("name", list_bundled_names())
def test_bundled_sites_never_allow_an_incompatible_gpu_type(name):
    rng, site = random.Random(name), make_site(name)
    decisions = [check_decision(make_random_resources(rng, site), site) for _ in range(150)]
    assert sum(bool(decision.placements) for decision in decisions) > 20


def test_random_sites_never_allow_an_incompatible_gpu_type():
    rng = random.Random(1)
    sites = [make_random_site(rng) for _ in range(400)]
    decisions = [check_decision(make_random_resources(rng, site), site) for site in sites for _ in range(8)]
    assert sum(bool(decision.placements) for decision in decisions) > 1000


@pytest.mark.parametrize("name", list_bundled_names())
def test_applying_the_remedy_makes_the_request_placeable(name):
    rng, site, fixed_count = random.Random(name), make_site(name), 0
    for _ in range(100):
        resources = make_random_resources(rng, site)
        rejection = place_resources(site, **resources).rejection
        if (
            rejection
            and "remove" not in rejection.lower()
            and (changed := apply_remedy(rejection, resources))
        ):
            try:
                second_rejection = place_resources(site, **changed).rejection
            except UserError as error:
                second_rejection = str(error)
            assert second_rejection is None, (resources, rejection)
            fixed_count += 1
    assert fixed_count > 5


def check_slots(placement, resources, site, slot_count):
    """Check the options for slot_count jobs against the limits of each GPU type and route of placement."""
    options = dict(placement.build_options(slot_count, placement.sharing.padding_minutes))
    for name in "--partition", "--qos", "--account", "--constraint":
        assert options.get(name) == placement.get_option(name)
    minutes, set_count = int(options["--time"]), placement.sharing.count_gpu_sets(slot_count)
    assert all((minutes <= tier) == (resources["runtime"] <= tier) for tier in site.time_tiers)
    cpus = int(options.get("--cpus-per-task", 0)) or resources["threads"] * slot_count
    mem, gpus = resources["mem_mb"] * slot_count, placement.request.gpus * set_count
    assert cpus >= resources["threads"] * slot_count
    assert parse_gpu_options(options)[1] == (0 if site.gpu_flag == "none" else gpus)
    assert parse_size(options.get("--mem", f"{mem}M")) == mem
    gpu_types = [site.gpu_types[name] for name in placement.gpu_types]
    for limits in *gpu_types, *filter(None, map(site.routes.get, placement.routes)):
        assert minutes <= (limits.max_runtime or minutes)
        assert gpus <= min(limits.per_node or gpus, limits.max_gpus or gpus)
        assert cpus <= min(limits.max_cpus or cpus, (limits.max_cpus_per_gpu or cpus) * gpus)
        assert mem <= min(limits.max_mem or mem, (limits.max_mem_per_gpu or mem) * gpus)
    if (jobs_per_gpu := -(-slot_count // set_count)) > 1:
        for name in placement.gpu_types:
            assert jobs_per_gpu * (resources["gpumem"] * 1024 + 600) <= (site.get_gpumem(name) or 10**9)
        assert jobs_per_gpu <= (64 if resources["jobs_per_gpu"] == "auto" else resources["jobs_per_gpu"])


@pytest.mark.parametrize("name", [*list_bundled_names(), "random"])
def test_every_slot_count_stays_within_limits(name):
    rng, shared_count = random.Random(name), 0
    for _ in range(100 if name == "random" else 8):
        site = make_random_site(rng) if name == "random" else make_site(name)
        resources = {
            "gpumem": rng.choice([1, 3, 10]),
            "jobs_per_gpu": rng.choice(["auto", 2, 7, 64]),
            "threads": rng.choice([1, 2, 6]),
            "mem_mb": rng.choice([500, 7000, 30_000]),
            "runtime": rng.choice([5, 55, 115, 235, 1435]),
        }
        for placement in place_resources(site, **resources).placements:
            shared_count += placement.sharing.max_slot_count > 1
            for slot_count in range(1, placement.sharing.max_slot_count + 1):
                check_slots(placement, resources, site, slot_count)
    assert shared_count
