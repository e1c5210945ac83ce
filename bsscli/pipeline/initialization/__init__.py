"""The default initialization: the STFT window and an initial estimate of the sources."""
