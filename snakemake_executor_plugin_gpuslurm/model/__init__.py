"""The request, the site schema, the GPU catalog and units. No process, clock or file."""
