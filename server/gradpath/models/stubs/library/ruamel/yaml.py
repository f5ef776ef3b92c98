"""ruamel.yaml's loaders, which read a configuration as PyYAML's do."""

import yaml


def load(stream, *args, **kwargs):
    return yaml.safe_load(stream)


safe_load = load


class YAML:
    def __init__(self, *args, **kwargs):
        pass

    def load(self, stream):
        return yaml.safe_load(stream)
