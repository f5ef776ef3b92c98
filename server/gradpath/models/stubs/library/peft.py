"""peft: it freezes a network in place, and adds trainable adapters to it."""

from contextlib import contextmanager

import torch
from transformers.modeling_utils import Pretrained

from gradpath.intrinsics import data, is_known, tensor, unknown


class PeftConfig:
    def __init__(self, *args, target_modules=None, modules_to_save=None, inference_mode=False, **options):
        self.target_modules, self.modules_to_save, self.inference_mode = target_modules, modules_to_save, inference_mode
        self.lora_dropout = options.get("lora_dropout", 0)


class LoraConfig(PeftConfig):
    pass


class _Adapter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(tensor())


def _add_adapter(layer):
    layer.lora_A = _Adapter()
    layer._adapters = [layer.lora_A]


def _adapted(layer, inputs, output):
    return output if layer.lora_A is None else tensor(output, tensor(tensor(inputs), layer.lora_A.weight, saves=True))


def _is_named(name, names):
    return any(name == each or name.endswith(f".{each}") for each in names)


def _layers(module, prefix=""):
    """A pretrained network is one layer."""
    found = [(prefix[:-1], module)]
    if not isinstance(module, Pretrained):
        for name, child in module.named_children():
            found += _layers(child, f"{prefix}{name}.")
    return found


def inject_adapter_in_model(peft_config, model, *args, **options):
    if not is_known(model):
        return unknown("the network that peft adapts cannot be seen", model)
    is_seen = is_known(peft_config)
    targets, kept = (peft_config.target_modules, peft_config.modules_to_save) if is_seen else (None, None)
    has_names = is_known(targets) and isinstance(targets, (list, tuple, set))
    model.requires_grad_(False)
    for name, layer in _layers(model):
        if isinstance(layer, Pretrained):
            # A module that is added to it takes part in every forward pass.
            layer.peft_config = data()
            _add_adapter(layer)
        elif _is_named(name, targets) if has_names else isinstance(layer, torch.nn.Linear):
            _add_adapter(layer)
            layer.register_forward_hook(_adapted)
        elif kept and _is_named(name, kept):
            layer.requires_grad_(True)
    return model


class PeftModel(torch.nn.Module):
    def __init__(self, model, peft_config=None, *args, **options):
        super().__init__()
        self.base_model = inject_adapter_in_model(peft_config or PeftConfig(), model)
        rate = peft_config.lora_dropout if isinstance(peft_config, PeftConfig) else 0
        self._dropout = torch.nn.Dropout(rate if is_known(rate) else 0).train(model.training)

    @classmethod
    def from_pretrained(cls, model, model_id, adapter_name="default", is_trainable=False, **options):
        return cls(model).requires_grad_(False).eval() if not is_trainable else cls(model)

    def forward(self, *args, **kwargs):
        if isinstance(self.base_model, Pretrained) and self.base_model.lora_A is not None:
            return self.base_model(*args, _dropped=self._dropout(self.base_model.lora_A.weight), **kwargs)
        return self.base_model(*args, **kwargs)

    def _enable(self, is_enabled):
        """Each adapter is put aside in a list, where it is no part of the network."""
        for _, layer in _layers(self.base_model):
            for adapter in vars(layer).get("_adapters", ()):
                layer.lora_A = adapter if is_enabled else None

    def disable_adapter_layers(self):
        self._enable(False)

    def enable_adapter_layers(self):
        self._enable(True)

    @contextmanager
    def disable_adapter(self):
        self._enable(False)
        yield
        self._enable(True)

    def get_base_model(self, *args, **options):
        return self.base_model

    merge_and_unload = get_base_model

    def get_nb_trainable_parameters(self):
        return data(), data()

    def save_pretrained(self, *args, **options):
        pass

    print_trainable_parameters = save_pretrained

    def __getattr__(self, name):
        return getattr(self.base_model, name)


def get_peft_model(model, peft_config, *args, **options):
    return PeftModel(model, peft_config) if is_known(model) else inject_adapter_in_model(peft_config, model)


def prepare_model_for_kbit_training(model, *args, **options):
    return model.requires_grad_(False)
