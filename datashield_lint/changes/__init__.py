"""Git and LFS: which rows are new."""
