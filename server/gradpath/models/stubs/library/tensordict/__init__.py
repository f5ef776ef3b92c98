"""What a TensorDict does to each entry in turn. The mapping itself is in `models/frameworks/tensordict.py`."""

import torch

from gradpath.intrinsics import is_known, tensor, unknown
from tensordict import TensorDictBase, _entries, _of_data


def _is_tensordict(value):
    return is_known(value) and isinstance(value, (TensorDictBase, TensorDictParams))


def _in_place(name):
    def method(self, *others, **options):
        for key, value in _entries(self):
            getattr(value, name)(*[each[key] if _is_tensordict(each) else each for each in others], **options)
        return self

    return method


class TensorDict(TensorDictBase):
    lerp_, add_, sub_, mul_ = _in_place("lerp_"), _in_place("add_"), _in_place("sub_"), _in_place("mul_")
    zero_, requires_grad_ = _in_place("zero_"), _in_place("requires_grad_")

    def apply(self, fn, *others, **options):
        if options:
            return unknown("the options of `TensorDict.apply` are not modelled", self, fn, others, options)
        result = self.copy()
        for key, value in _entries(self):
            cells = [each[key] for each in others]
            result[key] = value.apply(fn, *cells) if _is_tensordict(value) else fn(value, *cells)
        return result

    def values(self, include_nested=False, leaves_only=False, **options):
        if not (include_nested and leaves_only):
            return super().values(include_nested) if include_nested or leaves_only else super().values()
        return [
            leaf for _, each in _entries(self) for leaf in (each.values(True, True) if _is_tensordict(each) else [each])
        ]

    def sum(self, *args, reduce=False, **options):
        return tensor(self.values(True, True)) if reduce else self.apply(tensor)

    mean = sum

    def lock_(self, *args):
        return self

    unlock_ = share_memory_ = pin_memory = auto_batch_size_ = refine_names = lock_

    @staticmethod
    def from_modules(*modules, as_module=False, **options):
        """Each stack is a new parameter."""
        stacked = TensorDict.from_module(modules[0]).apply(_stacked)
        return TensorDictParams(stacked) if as_module else stacked


from_modules = TensorDict.from_modules


def _stacked(value):
    return torch.nn.Parameter(tensor(), value.requires_grad) if isinstance(value, torch.nn.Parameter) else tensor()


class TensorDictParams(torch.nn.Module):
    """A TensorDict that is also a module, whose parameters are its own."""

    def __init__(self, parameters, *args, **options):
        super().__init__()
        self._tensors = parameters
        self._weights = torch.nn.ParameterList(parameters.values(True, True))

    def __getitem__(self, key):
        return self._tensors[key]

    def __getattr__(self, name):
        return getattr(self._tensors, name)


def _readable_copy(tensordict):
    """One that cannot be seen stands for a batch of unseen entries."""
    copied = tensordict.copy()
    return copied if _is_tensordict(copied) else _of_data(is_plain=False)
