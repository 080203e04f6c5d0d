"""The arithmetic behind views and ops."""
