# Job i runs config["command"] with the action config["actions"][i].
rule all:
    input:
        expand("out/{i}", i=range(len(config["actions"]))),


rule torch_job:
    output:
        "out/{i}",
    params:
        action=lambda wildcards: config["actions"][int(wildcards.i)],
    resources:
        **config["resources"],
    shell:
        "{config[command]} {params.action} --seed={wildcards.i} > {output}"
