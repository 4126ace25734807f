"""What commands and pages ask for. `api/dispatch.py` says how each is called."""
