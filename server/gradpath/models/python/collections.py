"""`collections`, and the named tuples of `typing`."""

from __future__ import annotations

from gradpath.domain.values import Arguments, Class, Dict, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Constructor, Machine


def _deque(vm: Machine, arguments: Arguments) -> List:
    given = arguments.get(0, "iterable")
    items = List(vm, [], "deque") if given is None else api.collect(vm, given, "deque")
    items.limit = arguments.get(1, "maxlen")
    return items


def _default_dict(vm: Machine, arguments: Arguments) -> Dict:
    mapping = api.make_dict(vm, arguments.rest())
    mapping.factory = arguments.get(0)
    return mapping


@api.function("collections", "namedtuple")
def _named_tuple(vm: Machine, arguments: Arguments) -> Value:
    name, given = arguments.get(0), arguments.get(1, "field_names")
    listed = given.replace(",", " ").split() if isinstance(given, str) else api.exact(vm, api.collect(vm, given))
    # `typing.NamedTuple` takes each name paired with a type.
    names = [field.entries[0] if type(field) is List and field.entries else field for field in listed or ()]
    fields = tuple(field for field in names if isinstance(field, str))
    if not fields or len(fields) < len(names):
        return Unknown("its fields cannot be seen")
    cls = Class(name if isinstance(name, str) else "namedtuple")
    cls.fields, cls.make = fields, Constructor(api.make_named_tuple)
    defaults = arguments.get(None, "defaults")
    if type(defaults) is List:
        cls.attrs.update(zip(reversed(fields), reversed(defaults.elements), strict=False))
    return cls


def _named_tuple_base(find: api.Find) -> Class:
    """Calling a subclass makes a tuple, and calling the base makes a class."""
    base = Class("typing.NamedTuple")
    base.make = Constructor(
        lambda vm, cls, given: api.make_named_tuple(vm, cls, given) if cls.fields else _named_tuple(vm, given)
    )
    return base


api.define_type("collections.deque", _deque)
api.define_type("collections.defaultdict", _default_dict)
api.define_type("collections.OrderedDict", api.make_dict)
api.define_type("collections.Counter", api.plain_data)
api.provide("typing.NamedTuple", _named_tuple_base)
