"""The dashboard. Thin: parse a request, call an operation, show the result."""
