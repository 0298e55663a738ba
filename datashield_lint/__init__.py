"""A safety linter for LLM fine-tuning data."""
