rule included:
    output:
        "included",
    params:
        source=workflow.source_path("library.smk"),
    shell:
        "wc -l < {params.source} > {output}"
