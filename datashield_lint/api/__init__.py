"""The typed functions behind each command."""
