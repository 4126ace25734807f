"""The daemon's lifecycle, its socket, and the health report."""
