"""`random`."""

from __future__ import annotations

from functools import partial

from gradpath.domain.values import Arguments, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Library, Machine
from gradpath.models.numpy import arrays


def _sample(distinct: bool, vm: Machine, arguments: Arguments) -> Value:
    population, second = api.iterable(vm, arguments.get(0, "population")), arguments.get(1)
    if type(population) is Unknown:
        return Unknown(population.label, is_plain=population.is_plain, sources=population.sources)
    if type(population) is not List:
        return api.random_draw(distinct)
    # The second argument of `choices` is its weights.
    size = arguments.keywords.get("k", 1 if second is None or type(second) is List else second)
    return api.sample(vm, population, api.number(vm, size))


api.define("random", "randint randrange getrandbits", lambda *_: api.random_draw(scalar="int"))
api.define("random", "random uniform gauss normalvariate", lambda *_: api.random_draw(scalar="float"))
api.define("random", "choice", lambda vm, given: api.get_item(vm, given.get(0), api.random_draw()))
api.define("random", "sample", partial(_sample, True))
api.define("random", "choices", partial(_sample, False))
api.define("random", "seed setstate", api.nothing, whole=True)
api.define("random", "shuffle", arrays.shuffle)
api.define("random", "Random", lambda vm, given: Library("random"))
