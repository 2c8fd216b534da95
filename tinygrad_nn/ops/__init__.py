"""`Op`, and the built-in ops by family.

Ops that take settings are upper case (`SUM`), and have a lower-case function with NumPy's
arguments in front of them (`sum`). Nothing here knows about graphs.
"""
