"""From the text of a configuration file to a tree, within fixed bounds."""

from __future__ import annotations

import json
import sys
from functools import lru_cache
from typing import Literal, TypeAlias

from gradpath.models.config.trees import MAX_DEPTH, TOO_DEEP, Opaque, Tree, Unusable

Format: TypeAlias = Literal["yaml", "omegaconf", "json", "toml"]
"""OmegaConf's YAML reads `1e-3` as a number, where PyYAML's own reads a string."""
SUFFIXES: dict[Format, tuple[str, ...]] = {
    "yaml": (".yaml", ".yml"),
    "omegaconf": (".yaml", ".yml"),
    "json": (".json",),
    "toml": (".toml",),
}
MAX_CHARACTERS = 200_000
_MAX_BITS = 128


@lru_cache(maxsize=256)
def parse(text: str, kind: Format) -> Tree:
    """Raises `Unusable`."""
    if len(text) > MAX_CHARACTERS:
        raise Unusable(f"it has more than {MAX_CHARACTERS:,} characters")
    try:
        return _tree(_load(text, kind), MAX_DEPTH)
    except RecursionError:
        raise Unusable(TOO_DEEP) from None
    except ValueError as error:
        raise Unusable(f"it is not valid {'YAML' if kind == 'omegaconf' else kind.upper()} ({error})") from None


def _load(text: str, kind: Format) -> object:
    # Most programs read no configuration, and these imports take time.
    if kind == "json":
        return json.loads(text)
    if kind == "toml":
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        return tomllib.loads(text)
    from gradpath.models.config import _safe_yaml

    return _safe_yaml.load(text, is_omegaconf=kind == "omegaconf")


def _tree(loaded: object, depth: int) -> Tree:
    if not depth:
        raise Unusable(TOO_DEEP)
    if isinstance(loaded, dict):
        return {key: _tree(each, depth - 1) for key, each in loaded.items() if _is_scalar(key)}
    if isinstance(loaded, (list, tuple)):
        return [_tree(each, depth - 1) for each in loaded]
    if loaded is None or isinstance(loaded, (str, float, Opaque)):
        return loaded
    if isinstance(loaded, int) and loaded.bit_length() <= _MAX_BITS:
        return loaded
    return Opaque(f"it is a configured `{type(loaded).__name__}`")


def _is_scalar(key: object) -> bool:
    return key is None or isinstance(key, (str, int, float))
