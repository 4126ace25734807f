"""The building blocks of a feature: requests, results, commands, pages and metrics, and the daemon's client."""
