"""Options, their value types, and the input limits."""
