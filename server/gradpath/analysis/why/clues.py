"""What PyTorch's error says about a saved tensor that was changed, and how well each tensor of a run fits that."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gradpath.analysis.why.locating import Line
from gradpath.autograd.graph import Node, Saved
from gradpath.record.operations import operation

_TENSOR = re.compile(
    r"\[(?:torch\.)?(?:cuda\.)?(?:CPU|CUDA|MPS)?(?P<dtype>\w+?)(?:Tensor|Type) \[(?P<sizes>[\d, ]*)\]\]"
)
_MAKER = re.compile(r"output \d+ of (\w+?)(?:Backward\d*)?,")
_EXPECTED_VERSION = re.compile(r"expected version (\d{1,18})")
_DTYPES = {"Float": "float32", "Double": "float64", "Half": "float16", "Long": "int64", "Int": "int32", "Bool": "bool"}
_TRANSPOSES = ("AsStrided", "T")
"""A linear layer saves its weight transposed, and PyTorch describes that view."""


@dataclass(frozen=True)
class Clues:
    message: str
    forward_line: Line | None
    """Where anomaly detection says that the failing operation was built."""

    def fit(self, saver: Node, saved: Saved) -> int:
        """Many tensors agree with a clue by chance, so one that disagrees counts double. Unknowns do not count."""
        verdicts: list[bool] = []
        made, is_weight = saved.node, saved.storage.leaf is not None
        maker = _MAKER.search(self.message)
        is_transposed = maker is not None and maker[1] in _TRANSPOSES
        if maker:
            verdicts.append(
                is_weight if is_transposed else maker[1].lower() in operation(made).replace("_", "").lower()
            )
        if tensor := _TENSOR.search(self.message):
            sizes = [int(size) for size in re.findall(r"\d{1,18}", tensor["sizes"])][:: -1 if is_transposed else 1]
            if made.type.dtype and tensor["dtype"] in _DTYPES:
                verdicts.append(made.type.dtype == _DTYPES[tensor["dtype"]])
            if (shape := made.type.shape) is not None:
                known = [(size, quoted) for size, quoted in zip(shape, sizes, strict=False) if isinstance(size, int)]
                verdicts += [len(shape) == len(sizes), *(size == quoted for size, quoted in known)]
        if (version := _EXPECTED_VERSION.search(self.message)) and (is_weight or saved.version):
            # Initialising a layer writes its weights.
            verdicts.append(int(version[1]) > 0)
        if self.forward_line is not None:
            verdicts += [self.forward_line.is_in(saver.site.user().span)] * 2
        return sum(1 if verdict else -2 for verdict in verdicts)
