"""Containers, row shapes, source positions, segments and writing back."""
