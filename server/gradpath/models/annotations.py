"""Annotations in the style of jaxtyping, such as `Float[Tensor, "batch 4"]`."""

from __future__ import annotations

import ast

from gradpath.autograd.types import Axis, DType, TensorType
from gradpath.domain.sites import Site
from gradpath.domain.values import Unknown, Value
from gradpath.models import shapes
from gradpath.models.api import Machine, autograd_of
from gradpath.models.dtypes import DTYPES
from gradpath.models.operands import unknown_tensor


def annotated_tensor(vm: Machine, value: Unknown, category: Value, sizes: ast.expr, site: Site) -> Value:
    """An argument that no caller gives, as the tensor that its annotation describes. It may still have any graph."""
    if not isinstance(sizes, ast.Constant) or not isinstance(sizes.value, str) or not isinstance(category, Unknown):
        return value
    names = sizes.value.split()
    is_fixed = not any(name == "..." or name.startswith("*") for name in names)
    axes = tuple(_axis(vm, name, site) for name in names) if is_fixed else None
    # `Float` and `Int` leave the width open.
    dtype: DType | None = DTYPES.get(category.name.lower()) if category.name not in ("Float", "Int") else None
    tensor = unknown_tensor(autograd_of(vm), value)
    tensor.type = tensor.node.type = TensorType(axes, dtype, cast=site, computed=site)
    return tensor


def _axis(vm: Machine, text: str, site: Site) -> Axis:
    sizes = shapes.sizes_of(vm)
    if text.isdigit():
        return Axis(int(text), made=site)
    is_name = text.isidentifier() and not text.startswith("_")
    return Axis(sizes.answer("annotated", text), name=text, made=site) if is_name else Axis(sizes.fresh(), made=site)
