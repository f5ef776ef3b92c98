"""Configuration files, which are not read, and the objects that hold their settings."""

from __future__ import annotations

from gradpath.domain.values import Arguments, Dict, Value
from gradpath.models import api
from gradpath.models.api import Machine, Native
from gradpath.models.config.settings import unseen_setting
from gradpath.models.python.dataclasses import namespace


@api.function("hydra", "main")
def _hydra_main(vm: Machine, arguments: Arguments) -> Value:
    def decorate(vm: Machine, decorated: Arguments) -> Value:
        configuration = unseen_setting("it is Hydra configuration")
        return Native(lambda vm, given: api.call(vm, decorated.get(0), Arguments(given.positional or [configuration])))

    return Native(decorate)


def _loaded(vm: Machine, arguments: Arguments) -> Value:
    return unseen_setting("it is read from a configuration file")


@api.function("omegaconf.OmegaConf", "create")
@api.function("easydict", "EasyDict")
@api.function("ml_collections", "ConfigDict")
def _attribute_dict(vm: Machine, arguments: Arguments) -> Value:
    """A dictionary whose entries are also its attributes."""
    given = arguments.get(0)
    if given is not None and type(given) is not Dict:
        return given
    instance = namespace(vm, {})
    mapping = instance.payload = api.attribute_dict(vm, instance)
    if given is not None:
        mapping.slots.update((key, value) for _, key, value in api.dict_items(vm, given))
    instance.attrs.update(arguments.keywords)
    return instance


api.define("yaml", "load safe_load full_load", _loaded)
api.define("json", "load loads", _loaded)
api.define("tomllib", "load loads", _loaded)
api.define("omegaconf.OmegaConf", "load merge from_cli", _loaded)
api.define("omegaconf.OmegaConf", "to_container to_object structured", api.first)
