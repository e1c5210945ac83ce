"""Full-rank spatial models and time-frequency masks, which allow more sources than channels."""
