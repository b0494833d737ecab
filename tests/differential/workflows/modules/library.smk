rule write:
    output:
        config["word"],
    params:
        suffix="original",
    shell:
        "echo {params.suffix} {rule} > {output}"
