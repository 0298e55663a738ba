"""Failures that users can mend. The command line prints them and exits with 2."""


class DatashieldError(Exception):
    """The job could not be done. The message names the cause."""


class ModelError(DatashieldError):
    """A model could not be loaded or run."""


class BasisError(DatashieldError):
    """A basis or recipe is missing, damaged or does not match its models."""
