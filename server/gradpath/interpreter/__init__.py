"""Python's meaning on abstract values. Nothing here knows a library: they plug in through `Host` and `Model`.

There is one heap. Both arms of an undecided test run on it, one after the other, and each write carries the guard
under which it happened. `Machine.path_condition` is the guard of the code that is running.
"""
