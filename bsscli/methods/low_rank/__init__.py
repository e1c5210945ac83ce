"""The ILRMA family."""
