"""Lists, tuples, deques, sets and dictionaries whose contents differ by path."""
