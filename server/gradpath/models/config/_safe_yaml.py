"""PyYAML's safe loader, with bounds. The loader in C is not used: deep nesting overflows its stack."""

from __future__ import annotations

import re

import yaml

from gradpath.models.config.trees import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, Opaque, Unusable


class _Loader(yaml.SafeLoader):
    """Measures the document as it is composed, before a merge key or a copy can expand its aliases."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Unusable(TOO_DEEP)
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias and node not in self._sizes:
            raise Unusable("an alias in it refers to the value that holds it")
        if not is_alias:
            self._sizes[node] = 1 + sum(self._sizes[child] for child in _children(node))
            if self._sizes[node] > MAX_VALUES:
                raise Unusable(TOO_MANY)
        return node


class _OmegaConfLoader(_Loader):
    pass


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _tagged(loader: yaml.SafeLoader, node: yaml.Node) -> object:
    tag = node.tag.replace("tag:yaml.org,2002:", "!!")
    if tag == "!!python/tuple" and isinstance(node, yaml.SequenceNode):
        return loader.construct_sequence(node, deep=True)
    return Opaque(f"it has the YAML tag `{tag}`")


_Loader.add_multi_constructor("", lambda loader, _, node: _tagged(loader, node))
_OmegaConfLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_OmegaConfLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def load(text: str, is_omegaconf: bool) -> object:
    """Raises `ValueError` for bad syntax, and `Unusable` past a bound."""
    try:
        return yaml.load(text, _OmegaConfLoader if is_omegaconf else _Loader)
    except yaml.MarkedYAMLError as error:
        where = f", at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{where}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from None
    except (LookupError, AttributeError, TypeError, OverflowError):
        raise ValueError("a value does not fit its tag") from None
