"""loralib: a frozen layer with a trainable update of low rank."""

import torch

from gradpath.intrinsics import data, tensor


class Linear(torch.nn.Linear):
    def __init__(self, in_features, out_features, r=0, *args, bias=True, **options):
        super().__init__(in_features, out_features, bias=bias)
        self.lora_A = None
        if r > 0:
            self.lora_A = torch.nn.Parameter(tensor())
            self.weight.requires_grad = False

    def forward(self, x):
        output = super().forward(x)
        return output if self.lora_A is None else output + tensor(tensor(x), self.lora_A, saves=True)


MergedLinear = Linear


def mark_only_lora_as_trainable(model, bias="none"):
    for name, parameter in model.named_parameters():
        if "lora_" not in name and (bias == "none" or "bias" not in name):
            parameter.requires_grad = False


def lora_state_dict(model, bias="none"):
    return data()
