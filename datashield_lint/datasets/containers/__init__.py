"""File formats: where each row begins and ends, and how rows are put back."""
