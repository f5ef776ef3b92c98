"""Saving and loading. To save a value is to read it: no graph is kept or cut."""

from gradpath.domain.values import Unknown
from gradpath.models import api

api.define("torch", "load", lambda vm, given: Unknown("it is loaded from a file"))
api.define("numpy", "load", api.plain_data, whole=True)
api.define("torch", "save", api.nothing, whole=True)
api.define("pickle", "dump dumps", api.reads, whole=True)
api.define("json", "dump dumps", api.reads, whole=True)
