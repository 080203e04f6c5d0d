"""Filling batches: the threads, their memory, and the ways to collate."""
