"""Chat rendering, span-to-token mapping, batching and the truncated forward pass."""
