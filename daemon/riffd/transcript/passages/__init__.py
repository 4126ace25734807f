"""Finds passages of text that a model has repeated."""
