"""Run NumPy code on stand-ins that write down what it does."""
