"""The Numba back end: plan loops over memory, write them as source, and compile that."""
