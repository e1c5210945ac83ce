"""Methods with pretrained source models."""
