"""Modules that read their inputs from a TensorDict, and write their results to it."""

import torch

from gradpath.intrinsics import is_known, tensor, unknown
from tensordict import TensorDict, TensorDictBase, _readable_copy


def _keys(keys):
    return [keys] if is_known(keys) and isinstance(keys, str) else keys


class TensorDictModuleBase(torch.nn.Module):
    def __call__(self, *args, **kwargs):
        """Plain tensors stand for the `in_keys`, and then the `out_keys` come back as tensors."""
        if not args or not is_known(args[0]) or not isinstance(args[0], torch.Tensor):
            if len(args) > 1 or "params" in kwargs:
                # Older releases take the weights to run with in this place.
                return unknown("it may be run with other weights than its own", self, args, kwargs)
            return super().__call__(*args, **kwargs)
        result = super().__call__(TensorDict(dict(zip(self.in_keys, args, strict=False))))
        outputs = tuple([result[key] for key in self.out_keys])
        return outputs[0] if len(outputs) == 1 else outputs


class TensorDictModule(TensorDictModuleBase):
    def __init__(self, module, in_keys, out_keys, *args, inplace=True, **options):
        super().__init__()
        self.module, self.in_keys, self.out_keys, self.inplace = module, _keys(in_keys), _keys(out_keys), inplace

    def forward(self, tensordict=None, tensordict_out=None, **kwargs):
        if (is_known(tensordict) and tensordict is None) or not is_known(self.out_keys):
            return unknown("its keys cannot be seen", self, tensordict, kwargs)
        if is_known(self.in_keys) and isinstance(self.in_keys, dict):
            return unknown("its keys are given by name", self, tensordict)
        if not is_known(tensordict):
            result = self.forward(_readable_copy(tensordict))
            for key in self.out_keys:
                tensordict[key] = result[key]
            return result
        outputs = self.module(*[tensordict[key] for key in self.in_keys])
        if tensordict_out is None:
            tensordict_out = tensordict if self.inplace is True else TensorDict()
        for position, key in enumerate(self.out_keys):
            if is_known(outputs) and isinstance(outputs, (dict, TensorDictBase)):
                tensordict_out[key] = outputs[key]
            elif len(self.out_keys) > 1 or (is_known(outputs) and isinstance(outputs, tuple)):
                tensordict_out[key] = outputs[position]
            else:
                tensordict_out[key] = outputs
        return tensordict_out


class TensorDictSequential(TensorDictModuleBase):
    def __init__(self, *modules, **options):
        super().__init__()
        is_list = len(modules) == 1 and is_known(modules[0]) and isinstance(modules[0], list)
        self.module = torch.nn.ModuleList(modules[0] if is_list else modules)
        self.in_keys = self.module[0].in_keys
        self.out_keys = [key for each in self.module for key in each.out_keys]

    def forward(self, tensordict=None, **kwargs):
        for each in self.module:
            tensordict = each(tensordict)
        return tensordict

    def __getitem__(self, index):
        return self.module[index]


class ProbabilisticTensorDictModule(TensorDictModuleBase):
    def __init__(self, in_keys, out_keys=None, *args, distribution_class=None, return_log_prob=False, **options):
        super().__init__()
        self.in_keys, self.out_keys = _keys(in_keys), _keys(out_keys or ["action"])
        self.distribution_class, self.return_log_prob = distribution_class, return_log_prob
        self.distribution_kwargs = options.get("distribution_kwargs") or {}
        self.log_prob_key = options.get("log_prob_key", "action_log_prob")

    def _parameters_in(self, tensordict):
        keys = self.in_keys.values() if isinstance(self.in_keys, dict) else self.in_keys
        return [tensordict[key] for key in keys]

    def get_dist(self, tensordict):
        given = self._parameters_in(tensordict)
        if self.distribution_class is None:
            return unknown("its distribution is a single point", given)
        names = [key if isinstance(key, str) else key[-1] for key in self.in_keys]
        return self.distribution_class(**dict(zip(names, given, strict=False)), **self.distribution_kwargs)

    def forward(self, tensordict=None, **kwargs):
        given, family = self._parameters_in(tensordict), self.distribution_class
        if not is_known(family):
            sample = unknown("its distribution cannot be seen", given)
        elif family is not None and issubclass(family, _DISCRETE):
            sample = tensor()
        else:
            sample = tensor(given)
        tensordict[self.out_keys[0]] = sample
        if self.return_log_prob:
            tensordict[self.log_prob_key] = tensordict["sample_log_prob"] = tensor(tensor(given), saves=True)
        return tensordict


class ProbabilisticTensorDictSequential(TensorDictSequential):
    def get_dist_params(self, tensordict):
        tensordict = tensordict if is_known(tensordict) else _readable_copy(tensordict)
        for each in list(self.module)[:-1]:
            tensordict = each(tensordict)
        return tensordict

    def get_dist(self, tensordict):
        return self.module[-1].get_dist(self.get_dist_params(tensordict))


def CudaGraphModule(module, *args, **options):
    return module


class NormalParamExtractor(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()

    def forward(self, values, *others):
        return (tensor(values), tensor(tensor(values), saves=True), *others)


class AddStateIndependentNormalScale(torch.nn.Module):
    def __init__(self, *args, make_param=True, **options):
        super().__init__()
        self.state_independent_scale = torch.nn.Parameter(tensor()) if make_param else tensor()

    def forward(self, loc, *others):
        return (loc, tensor(tensor(self.state_independent_scale), saves=True), *others)


_DISCRETE = (torch.distributions.Categorical, torch.distributions.OneHotCategorical, torch.distributions.Bernoulli)
