"""Scoring methods, their consensus, the cache and execution."""
