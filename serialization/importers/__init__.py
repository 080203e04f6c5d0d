"""Translations of other libraries' pipelines into ordinary ops, one module for each library."""
