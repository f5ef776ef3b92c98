"""`torch.distributions`.

The row of a family gives the type of its parameters together. The row of a member is given that type first, and the
family's name and the number of reinterpreted axes (as in `Independent`) as keywords.
"""

from __future__ import annotations

from gradpath.autograd.refusals import HAS_SEVERAL
from gradpath.autograd.types import Axes, AxisKind, DType, TensorType, sizes_differ
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import Call, Items, Undecided, axes_of, bracketed, listed
from gradpath.models.shape_table.table import define, row

_SCALAR = """Normal LogNormal Uniform Beta Bernoulli ContinuousBernoulli Cauchy Laplace Gumbel Gamma Exponential
    HalfNormal Poisson StudentT Kumaraswamy Geometric"""
_VECTOR = "OneHotCategorical OneHotCategoricalStraightThrough Dirichlet"
_WITH_EVENT_AXIS = frozenset((*_VECTOR.split(), "MultivariateNormal"))
_WITHOUT_RSAMPLE = frozenset({"Categorical", "OneHotCategorical", "Bernoulli", "Poisson", "Geometric"})


def _parameter_dtype(call: Call) -> DType | None:
    found = {each.dtype for each in call.keywords.values() if isinstance(each, TensorType)}
    is_seen = all(isinstance(each, TensorType) or broadcasting.is_number(each) for each in call.keywords.values())
    dtype = found.pop() if len(found) == 1 else None if found else call.default_float
    return dtype if is_seen and not dtypes.is_exact(dtype) else None


define(_SCALAR, lambda call: broadcasting.broadcast(call, list(call.keywords.values())), _parameter_dtype)


@row(f"Categorical {_VECTOR}", _parameter_dtype)
def _over_classes(call: Call) -> Axes:
    name = next(iter(call.keywords), "")
    axes = call.axes(None, name)
    if not axes:
        text = f"`{name}` parameter must be at least one-dimensional."
        call.refuse(text, call.tensor(None, name), error="ValueError")
    call.along = axes[-1]
    return axes


@row("MultivariateNormal", _parameter_dtype)
def _multivariate_normal(call: Call) -> Axes:
    mean = call.tensor(None, "loc")
    spread = call.tensor(None, next((name for name in call.keywords if name != "loc"), ""))
    own, matrix = axes_of(mean), axes_of(spread)
    if not own:
        call.refuse("loc must be at least one-dimensional.", mean, error="ValueError")
    if len(matrix) < 2:
        call.refuse("must be at least two-dimensional", spread, error="ValueError")
    if sizes_differ(own[-1].size, matrix[-1].size):
        raise Undecided
    batch = broadcasting.pair(call, mean._replace(axes=own[:-1]), spread._replace(axes=matrix[:-2]))
    return (*batch, own[-1])


def _family(call: Call) -> str:
    return str(call.get(None, "family"))


def _batch_and_event(call: Call) -> tuple[Axes, Axes]:
    """Before any axes are reinterpreted."""
    axes = call.axes()
    if _family(call) == "Categorical":
        return axes[:-1], ()
    return (axes[:-1], axes[-1:]) if _family(call) in _WITH_EVENT_AXIS else (axes, ())


def _summed(call: Call, axes: Axes) -> Axes:
    count = call.integer(None, "reinterpreted", 0)
    if count > len(axes):
        raise Undecided
    return axes[: len(axes) - count]


def _sample_dtype(call: Call) -> DType | None:
    if call.name.endswith("rsample") and _family(call) in _WITHOUT_RSAMPLE:
        advice = f"A `{_family(call)}` is discrete, so no gradient can pass through its samples."
        call.refuse_call("NotImplementedError", "", advice)
    return "int64" if _family(call) == "Categorical" else dtypes.same(call)


@row("distribution.sample distribution.rsample", _sample_dtype)
def _sample(call: Call) -> Axes:
    count = call.get(1, "sample_shape", Items((), 0))
    if not isinstance(count, Items):
        raise Undecided
    batch, event = _batch_and_event(call)
    return (*(call.named_axis(size, AxisKind.FEATURES) for size in listed(count)), *batch, *event)


def _density_dtype(call: Call) -> DType | None:
    own, value = dtypes.same(call), call.tensor(1, "value").dtype
    return own if own == value or "Categorical" in _family(call) else None


@row("distribution.log_prob distribution.cdf", _density_dtype)
def _log_prob(call: Call) -> Axes:
    (batch, event), value = _batch_and_event(call), call.tensor(1, "value")
    axes = axes_of(value)
    own = call.tensor()._replace(axes=(*batch, *event))
    is_validated = call.get(None, "validate_args") is None
    is_batch_last = bool(event and axes) and event[0].size == 1 and call.sizes.is_collected(axes[-1].size)
    if event and (not axes or is_batch_last or sizes_differ(axes[-1].size, event[0].size)):
        if not is_validated:
            raise Undecided
        shapes = f"torch.Size({bracketed(axes)}) vs torch.Size({bracketed(event)})"
        text = f"The right-most size of value must match event_shape: {shapes}."
        assumption = HAS_SEVERAL if is_batch_last else ""
        call.refuse(text, value, own, error="ValueError", expected=(*axes, *event), assumption=assumption)
    if is_validated and any(map(broadcasting.clash, reversed(axes), reversed((*batch, *event)))):
        shapes = f"torch.Size({bracketed(axes)}) vs torch.Size({bracketed((*batch, *event))})"
        call.refuse(
            f"Value is not broadcastable with batch_shape+event_shape: {shapes}.", value, own, error="ValueError"
        )
    per_sample = value._replace(axes=axes[: len(axes) - len(event)]) if event else value
    return _summed(call, broadcasting.pair(call, own._replace(axes=batch), per_sample))


define("distribution.entropy distribution.perplexity", lambda c: _summed(c, _batch_and_event(c)[0]), dtypes.same)
define("distribution.probs distribution.logits", lambda call: call.axes(), dtypes.same)
define(
    "distribution.mean distribution.stddev distribution.variance",
    lambda call: sum(_batch_and_event(call), ()),
    dtypes.same,
)
define("distribution.mode", lambda call: sum(_batch_and_event(call), ()), dtypes.always(None))
