"""Another home of `timm.layers`."""

from timm.layers import Attention as Attention
from timm.layers import Block as Block
from timm.layers import DropPath as DropPath
from timm.layers import Mlp as Mlp
from timm.layers import PatchEmbed as PatchEmbed
from timm.layers import trunc_normal_ as trunc_normal_
