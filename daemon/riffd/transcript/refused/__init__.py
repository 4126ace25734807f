"""The fixes that all agents share for a request that the API refused for its media or its size.

An agent describes the request as a `RefusedRequest`. The other modules choose what to replace in it.
"""
