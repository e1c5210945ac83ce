"""ICA, IVA and beamforming."""
