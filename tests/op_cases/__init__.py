"""The ops that the contract tests run on. Each module here lists a family's in `CASES`.

A case is an op, which is tried on every kind of image, or a pair of an op and its own example.
"""
