# Job i sleeps for config["durations"][i] seconds, and writes its start and end times to out/i.
# config["rules"] has the resources of one rule for all jobs, or of one rule for each job.
JOB_COUNT, RULE_COUNT = len(config["durations"]), len(config["rules"])


rule all:
    input:
        lambda wildcards: expand("out/{i}", i=range(JOB_COUNT)),


for index, rule_resources in enumerate(config["rules"]):

    rule:
        name:
            f"step_{index}"
        input:
            lambda wildcards: [f"out/{int(wildcards.i) - 1}"] if config["is_chain"] and wildcards.i != "0" else [],
        output:
            "out/{i}",
        wildcard_constraints:
            i=r"\d+" if RULE_COUNT == 1 else str(index),
        params:
            seconds=lambda wildcards: config["durations"][int(wildcards.i)],
        resources:
            **rule_resources,
        shell:
            "start=$EPOCHREALTIME; sleep {params.seconds}; echo $start $EPOCHREALTIME > {output}"
