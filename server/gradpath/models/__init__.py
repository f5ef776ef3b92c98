"""What torch, NumPy, the standard library and the usual RL packages do, in terms of the interpreter and autograd."""
