"""OmegaConf's context managers. They lift checks that the model of its containers does not make."""

from contextlib import nullcontext


def open_dict(config):
    return nullcontext(config)


def read_write(config):
    return nullcontext(config)


def flag_override(config, names, values):
    return nullcontext(config)
