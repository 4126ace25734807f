"""Finds any text in the archive. Its index is a cache: all that it holds can be made again."""
