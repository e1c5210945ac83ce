"""Audio readers and writers, input discovery, atomic writes and the output directory."""
