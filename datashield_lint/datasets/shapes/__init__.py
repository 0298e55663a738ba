"""Row shapes: which values are turns, and which turns are trained."""
