"""The dashboard, a thin layer that parses a request, calls an operation and shows the result."""
