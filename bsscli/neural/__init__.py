"""IDLMA's network: architecture, model file, inference, data augmentation and training."""
