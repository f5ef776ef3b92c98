"""Abseil's flags. Each is a setting with its default."""

from types import SimpleNamespace

from gradpath.intrinsics import setting

FLAGS = SimpleNamespace()


def _define(name, default=None, *args, **kwargs):
    setattr(FLAGS, name, setting(f"--{name}", default))
    return SimpleNamespace(value=getattr(FLAGS, name))


DEFINE_string = DEFINE_integer = DEFINE_float = DEFINE_bool = DEFINE_boolean = DEFINE_enum = _define
