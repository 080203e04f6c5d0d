"""Running a dataset's chain in other processes, so that Python code has a GIL for each."""
