"""The blocks of timm that programs build their own networks from. Each keeps only copies of what it is given."""

import torch

from gradpath.intrinsics import data, tensor


class Mlp(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()
        self.fc1, self.fc2 = torch.nn.Linear(data(), data()), torch.nn.Linear(data(), data())

    def forward(self, x):
        return self.fc2(self.fc1(tensor(x)))


class Attention(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()
        self.qkv, self.proj = torch.nn.Linear(data(), data()), torch.nn.Linear(data(), data())

    def forward(self, x, *args, **options):
        return self.proj(self.qkv(tensor(x)))


class Block(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()
        self.norm1, self.norm2 = torch.nn.LayerNorm(data()), torch.nn.LayerNorm(data())
        self.attn, self.mlp = Attention(), Mlp()

    def forward(self, x, *args, **options):
        x = tensor(x, self.attn(self.norm1(tensor(x))))
        return tensor(x, self.mlp(self.norm2(x)))


class PatchEmbed(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()
        self.proj = torch.nn.Conv2d(data(), data(), data())
        self.num_patches, self.patch_size, self.grid_size, self.img_size = data(), data(), data(), data()

    def forward(self, x):
        return tensor(self.proj(tensor(x)))


class DropPath(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()

    def forward(self, x):
        return tensor(x)


trunc_normal_ = torch.nn.init.trunc_normal_
