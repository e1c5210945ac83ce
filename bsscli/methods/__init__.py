"""The declaration and the solver builder of each separation method, and the registry of their names."""
