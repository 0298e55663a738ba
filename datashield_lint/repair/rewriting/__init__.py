"""Restate toxic sentences: prompt, contrastive decoding, then re-ranking."""
