"""Consensus bases: the stored format, fitting and calibration."""
