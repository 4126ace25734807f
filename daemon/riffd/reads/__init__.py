"""Repeated reads: their detector, the hook's answers, their rows and their report."""
