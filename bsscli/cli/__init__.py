"""The `bss` command: one module per subcommand, and the only importer of click and tqdm."""
