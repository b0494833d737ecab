import random
from dataclasses import replace
from functools import cache, partial

import pytest
from placement.helpers import make_site

from snakemake_executor_plugin_gpuslurm.placement.place import place_request
from snakemake_executor_plugin_gpuslurm.placement.pooling import RequestPools
from snakemake_executor_plugin_gpuslurm.placement.resources import read_request

SHARED = {"gpus": 1, "reuse_allocation": True}


def make_pools(site):
    return RequestPools(cache(partial(place_request, site=make_site(site))))


def pool_resources(site, resource_sets, rules=None):
    """Return the pooled request of each of resource_sets, all of one rule unless rules names them."""
    requests = [read_request(resources, make_site(site)) for resources in resource_sets]
    items, pools = list(zip(rules or ["work"] * len(requests), requests, strict=True)), make_pools(site)
    pools.add_requests(items, may_grow=True)
    return [pools.get_request(*item) for item in items]


@pytest.mark.parametrize(
    ("site", "gpus", "sizes", "expected"),
    [
        ("hazel", 0, [799, 800, 900, 1000], [799, 1000, 1000, 1000]),
        ("euler", 1, [800, 1000], [1000, 1000]),
        ("perlmutter", 1, [55_000, 56_320, 56_321], [56_320, 56_320, 56_321]),  # 55 GB come with one GPU.
        ("jean-zay", 0, [3800, 3900, 3901], [3900, 3900, 3901]),  # 3900 MB come with one core.
        ("cards: {t4: {max_mem: 1000MB}, a40: {}}", 1, [900, 1000, 1001], [1000, 1000, 1001]),
    ],
)
def test_memory_is_rounded_by_a_quarter_at_most_and_within_limits(site, gpus, sizes, expected):
    pooled = pool_resources(site, [{"gpus": gpus, "mem_mb": size} for size in sizes])
    assert [request.mem for request in pooled] == expected


def test_rules_share_a_pool_only_with_reuse():
    sizes = [{"mem_mb": 900, "runtime": 20}, {"mem_mb": 1000, "runtime": 5}]
    assert [request.mem for request in pool_resources("hazel", sizes, "ab")] == [900, 1000]
    pooled = pool_resources("hazel", [SHARED | resources for resources in sizes], "ab")
    assert [(request.mem, request.runtime) for request in pooled] == [(1000, 20)] * 2


@pytest.mark.parametrize(
    ("site", "resources", "runtimes", "expected"),
    [
        ("hazel", {}, [5, 60, 61], [60, 60, 61]),
        ("hazel", {}, [100, 119, 120], [119, 119, 120]),  # The QOS short_gpu ends at 119 minutes.
        ("hazel", {"allocation_runtime": 20}, [5, 20, 50], [20, 20, 50]),
        ("euler", {}, [200, 240, 241], [240, 240, 241]),  # A time tier ends at 4 hours.
    ],
)
def test_pooled_runtime_stays_within_limits(site, resources, runtimes, expected):
    pooled = pool_resources(site, [SHARED | resources | {"runtime": runtime} for runtime in runtimes])
    assert [request.runtime for request in pooled] == expected


def test_pool_in_use_does_not_grow():
    requests = [read_request(SHARED | {"runtime": minutes}, make_site("hazel")) for minutes in (5, 10, 20, 2)]
    pools = make_pools("hazel")
    pools.add_requests([("work", request) for request in requests[:2]], may_grow=False)
    assert [pools.get_request("work", request).runtime for request in requests] == [10, 10, 20, 20]


@pytest.mark.parametrize("site", ["hazel", "euler", "perlmutter", "jean-zay", "lumi", "lonestar6"])
@pytest.mark.parametrize("common", [{"gpus": 0}, {"gpus": 1}, SHARED, {"jobs_per_gpu": "auto", "gpumem": 4}])
def test_pooled_request_covers_each_member_in_the_same_queue(site, common):
    rng = random.Random(f"{site} {common}")
    resource_sets = [
        common
        | {rng.choice(["mem_mb", "mem_mb", "mem_mb_per_cpu"]): rng.randint(2000, 9000)}
        | {"runtime": rng.choice([5, 50, 115, 125, 235, 245]), "cpus_per_task": rng.choice([1, 4])}
        for _ in range(30)
    ]
    pooled_requests = pool_resources(site, resource_sets)
    for resources, pooled in zip(resource_sets, pooled_requests, strict=True):
        own = read_request(resources, make_site(site))
        assert pooled.runtime >= own.runtime
        assert own.node_cpus <= pooled.node_cpus <= 4 * own.node_cpus
        free_mem = 16_384 if own.reuse and own.jobs_per_gpu == 1 else 0
        assert own.node_mem <= pooled.node_mem <= max((4 if own.reuse else 1.25) * own.node_mem, free_mem)
        if not own.reuse:
            assert replace(pooled, mem=own.mem, mem_per_cpu=own.mem_per_cpu) == own
        own_best, pooled_best = (place_request(r, make_site(site)).placements[0] for r in (own, pooled))
        assert (own_best.queue, own_best.request.gpus) == (pooled_best.queue, pooled_best.request.gpus)
        assert all((own.runtime <= tier) == (pooled.runtime <= tier) for tier in make_site(site).time_tiers)
