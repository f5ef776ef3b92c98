"""A model of PyTorch's autograd: graphs, saved tensors, versions, grad mode, backward and step.

It logs what happens as events, and what PyTorch would raise as faults. Judging them is left to the rules.
"""
