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
        self.weight, self.is_enabled = torch.nn.Parameter(tensor()), True

    def forward(self, inputs, output):
        return tensor(output, tensor(tensor(inputs), self.weight, saves=True)) if self.is_enabled else output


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
            # Its one parameter now stands for the adapters.
            layer.peft_config = data()
            layer.requires_grad_(True)
        elif _is_named(name, targets) if has_names else isinstance(layer, torch.nn.Linear):
            layer.lora_A = _Adapter()
            layer.register_forward_hook(lambda this, inputs, output: this.lora_A(inputs, output))
        elif kept and _is_named(name, kept):
            layer.requires_grad_(True)
    return model


class PeftModel(torch.nn.Module):
    def __init__(self, model, peft_config=None, *args, **options):
        super().__init__()
        self.base_model = inject_adapter_in_model(peft_config or PeftConfig(), model)
        self._is_enabled = True
        rate = peft_config.lora_dropout if isinstance(peft_config, PeftConfig) else 0
        self._dropout = torch.nn.Dropout(rate if is_known(rate) else 0).train(model.training)
        self._adapters = tensor()

    @classmethod
    def from_pretrained(cls, model, model_id, adapter_name="default", is_trainable=False, **options):
        return cls(model).requires_grad_(False).eval() if not is_trainable else cls(model)

    def forward(self, *args, **kwargs):
        if not isinstance(self.base_model, Pretrained):
            return self.base_model(*args, **kwargs)
        if self._is_enabled:
            # One parameter stands for all the weights, so this operand tells a pass with the adapters from one without.
            return self.base_model(*args, _adapters=self._dropout(self._adapters), **kwargs)
        if "inputs_embeds" in kwargs:
            return self.base_model(*args, **kwargs)
        with torch.no_grad():
            return self.base_model(*args, **kwargs)

    def _enable(self, is_enabled):
        self._is_enabled = is_enabled
        for _, layer in _layers(self.base_model):
            if isinstance(layer, _Adapter):
                layer.is_enabled = is_enabled

    @contextmanager
    def disable_adapter(self):
        self._enable(False)
        yield
        self._enable(True)

    def get_base_model(self, *args, **options):
        return self.base_model

    merge_and_unload = get_base_model

    def save_pretrained(self, *args, **options):
        pass

    print_trainable_parameters = save_pretrained

    def __getattr__(self, name):
        return getattr(self.base_model, name)


def get_peft_model(model, peft_config, *args, **options):
    return PeftModel(model, peft_config) if is_known(model) else inject_adapter_in_model(peft_config, model)


def prepare_model_for_kbit_training(model, *args, **options):
    return model.requires_grad_(False)
