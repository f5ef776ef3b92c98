"""Another home of `timm.layers`."""

from fallback.timm.layers import Attention as Attention
from fallback.timm.layers import DropPath as DropPath
from fallback.timm.layers import Mlp as Mlp
from fallback.timm.layers import PatchEmbed as PatchEmbed
from fallback.timm.layers import trunc_normal_ as trunc_normal_
