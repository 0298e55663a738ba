"""Masking, filtering, rewriting and exports for other trainers."""
