"""File-level use cases, one per command: read the inputs, run the pipeline, and write the outputs."""
