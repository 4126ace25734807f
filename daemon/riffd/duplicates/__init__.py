"""Duplicated responses: their detector, their rows and their report."""
