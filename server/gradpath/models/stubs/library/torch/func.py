"""`torch.func`'s ensembles. `vmap` and `functional_call` need the machine, and are in `models/torch/functional.py`."""

from gradpath.intrinsics import tensor


def stack_module_state(models):
    """Each stack is a new leaf, with no tie to the models' own tensors."""
    parameters = {name: tensor().requires_grad_(each.requires_grad) for name, each in models[0].named_parameters()}
    return parameters, {name: tensor() for name, _ in models[0].named_buffers()}
