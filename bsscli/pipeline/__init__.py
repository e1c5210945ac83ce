"""The separation pipeline: arrays in, arrays out, with no file access."""
