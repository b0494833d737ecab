from snakemake_executor_plugin_gpuslurm.slurm.accounting import parse_cache, parse_tables

USERS = """\
lab|here|lab||long,normal||2-00:00:00|gres/gpu=4,mem=1.50T||||||
lab|here|club|gpu|only|||||||||
lab|elsewhere|far||normal|||||||||
"""
QOS = "long|DenyOnLimit|normal|requeue|gres/gpu:a100=0||gres/gpu=1|7-00:00:00||||5|||\n"
CACHE = (
    "Current Association Manager state\n\nAssociation Records\n\n"
    "ClusterName=here Account=lab UserName=me(1000) Partition= Priority=0 ID=7 ParentAccount= "
    "Lineage=/physics/lab/0-me/ DefAssoc=Yes GrpJobs=N(0) GrpTRES=cpu=N(0),mem=N(0),gres/gpu=8(2) "
    "MaxJobs= MaxWallPJ=600 MaxTRESPJ=mem=4096 MaxTRESPN= Comment=was Account=old\n\nQOS Records\n\n"
    "QOS=short(2) UsageRaw=0.000000 GrpJobs=N(0) MaxWallPJ=120 MinTRESPJ=gres/gpu=1 PreemptMode=OFF "
    "Priority=0 Account Limits= lab={MaxJobsPA=N(0) MaxTRESPA=cpu=N(0)} User Limits= No Users\n"
)


def test_parse_tables_keeps_only_this_clusters_associations():
    accounting = parse_tables(USERS, QOS, "Here")
    lab, club = accounting.associations
    assert (accounting.default_account, lab.qos, lab.default_qos) == ("lab", ("long", "normal"), "normal")
    assert lab.limits == {
        ("MaxWall", "minutes"): 2880,
        ("MaxTRES", "gres/gpu"): 4,
        ("MaxTRES", "mem"): 3 << 19,
    }
    assert (club.partition, club.default_qos) == ("gpu", "only")
    assert accounting.qos["long"].preempts == ("normal",)
    assert accounting.qos["long"].limits["MaxTRESPU", "gres/gpu:a100"] == 0


def test_parse_cache_reads_limits_and_parents():
    accounting = parse_cache(CACHE, "me")
    [lab] = accounting.associations
    assert (accounting.default_account, lab.qos, accounting.list_account_ancestry("lab")) == (
        "lab",
        None,
        ["lab", "physics"],
    )
    assert lab.limits == {("MaxWall", "minutes"): 600, ("MaxTRES", "mem"): 4096, ("GrpTRES", "gres/gpu"): 8}
    assert accounting.qos["short"].limits == {("MaxWall", "minutes"): 120, ("MinTRES", "gres/gpu"): 1}
