"""Signal processing that no single method owns: STFT, PCA, projection back, masks and array processing."""
