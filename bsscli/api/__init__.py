"""The Python entry points. They take and return arrays and print nothing; only `Filters.save` writes a file."""
