"""Reports in JSON, CSV and HTML."""
