"""Arguments and the error boundary."""
