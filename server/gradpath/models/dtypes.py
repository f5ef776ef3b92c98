"""The data types that torch and NumPy name, as far as autograd tells them apart."""

from __future__ import annotations

from typing import final

from gradpath.autograd.graph import DType
from gradpath.domain.values import Class, Unknown, Value
from gradpath.models.api import Model, Native

DTYPES: dict[str, DType] = {
    **dict.fromkeys(("float", "float32"), "float"),
    **dict.fromkeys(("double", "float64"), "double"),
    **dict.fromkeys(("half", "float16", "bfloat16"), "half"),
    **dict.fromkeys(("int", "long", "short", "int8", "int16", "int32", "int64", "uint8", "byte"), "int"),
    "bool": "bool",
}


@final
class DataType(Model):
    type_names = ("torch.dtype",)

    def __init__(self, name: DType) -> None:
        self.name = name


def dtype_of(value: Value, default: DType) -> DType:
    if value is None:
        return default
    if type(value) is DataType:
        return value.name
    name = value if isinstance(value, str) else ""
    if isinstance(value, (Class, Native, Unknown)):
        name = value.name.rpartition(".")[2]
    return "double" if name == "float" else DTYPES.get(name.removesuffix("Tensor").lower())
