"""Learn to predict one column of a user's table from the others.

`files` finds the cells, `cells` says what each means, `columns` turns them into a network's
inputs, `learning` trains and scores it, and `model` saves and applies it.
"""
