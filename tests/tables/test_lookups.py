"""How a call finds its row: keywords, options, and patterns that were never probed."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradpath.models.tables import array_error, array_operation, distribution, layer, numpy_function, operation, storage

COMMON = """
    to mean detach item reshape cpu cuda unsqueeze view sum cat concat stack hstack vstack uniform_ normal_ float long
    copy_ squeeze clamp clip clamp_ size min max exp log flatten tanh std var pow permute clone transpose zeros_like
    gather repeat fill_ zero_ argmax mul_ add_ lerp_ addcmul_ scatter_ masked_fill where einsum norm linalg.norm
    multiply multinomial logsumexp bmm matmul expand chunk split unbind atanh sqrt square abs sigmoid softmax cumsum
    topk sort __mul__ __rmul__ __imul__ __rtruediv__ __neg__ __matmul__ __pow__ __rpow__ __lt__ __and__ __invert__
    Tensor.where rand randn
""".split()  # noqa: SIM905
COMMON_FUNCTIONAL = """
    relu relu_ elu_ silu_ dropout dropout_ tanh softmax log_softmax softplus mse_loss smooth_l1_loss huber_loss
    cross_entropy kl_div gumbel_softmax one_hot normalize pad linear conv2d layer_norm batch_norm embedding
""".split()  # noqa: SIM905


def call(name, kinds, *keywords):
    return operation(name).behaviour(tuple(kinds), keywords)


def test_coverage():
    names = set(storage.names("operations"))
    assert len(names) >= 500
    assert len(storage.names("layers")) >= 80
    assert {*COMMON, *(f"nn.functional.{name}" for name in COMMON_FUNCTIONAL)} - names == set()
    assert {"Normal", "Categorical", "Beta", "MultivariateNormal", "Bernoulli"} <= set(storage.names("distributions"))


def test_unknown_names():
    assert operation("Tensor.nothing") is None
    assert layer("Nothing") is None
    assert distribution("Nothing") is None
    assert distribution("Normal").member("nothing", ("loc", "scale"), ("g", "g")) is None
    assert distribution("Categorical").member("rsample", ("logits",), ("g",)) is None
    assert numpy_function("nothing", "tensor") == "unknown"
    assert array_operation("nothing", True, True, 1, 1) == "unknown"


def test_reading_imports_neither_torch_nor_numpy():
    program = "import sys, gradpath.models.tables as t; t.operation('mul'); print({'torch', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_positions_follow_the_order_of_the_keywords():
    behaviour = call("mul", "tg", "other", "input")
    assert (behaviour.flows, behaviour.saves) == ((1,), (0,))
    assert call("clamp", "gg", "max").flows == (0, 1)
    normal = distribution("Normal")
    assert normal.member("entropy", ("scale", "loc"), ("g", "g")).flows == (0,)
    assert normal.member("mean", ("loc", "scale"), ("g", "g")).alias == "view"
    assert normal.member("mean", ("scale", "loc"), ("g", "g")).alias == "maybe"


def test_the_overloads_of_max():
    assert call("max", "g").outputs == 1
    assert call("max", "gt").shape == "broadcast"
    for behaviour in (call("max", "gs"), call("max", "gss", "dim", "keepdim"), call("max", "gs", "axis")):
        assert (behaviour.fields, behaviour.attached) == (("values", "indices"), (True, False))


def test_options_that_do_not_matter_are_ignored():
    assert call("sum", "gss", "dim", "keepdim") == call("sum", "g")
    assert call("view", "gsssssss") == call("view", "gs")
    assert call("nn.functional.linear", "ggn") == call("nn.functional.linear", "gg")


def test_an_option_that_matters_weakens_the_answer():
    assert call("nn.functional.dropout", "gs").frees
    undecided = call("nn.functional.dropout", "gss", "training")
    assert (undecided.frees, undecided.may_free, undecided.alias) == (False, True, "maybe")


def test_reduce_means_that_a_positional_option_is_dim():
    assert call("norm", "gs", "dim").shape == "reduce"
    assert call("norm", "gs").shape == "other"


def test_a_method_with_its_own_order():
    assert call("where", "tgg").saves == (0,)
    assert call("Tensor.where", "gtg").saves == (1,)
    assert call("Tensor.exp", "g") == call("exp", "g")


def test_an_unprobed_pattern_claims_nothing_for_certain():
    behaviour = call("mul", "gtg")
    assert (behaviour.attached, behaviour.flows) == ((True,), (0, 2))
    assert (behaviour.saves, behaviour.frees) == ((), False)
    assert (behaviour.may_save, behaviour.may_free) == ((0, 1, 2), True)
    assert not call("cat", "Gt").may_free
    assert call("argmax", "gt").attached == (False,)


def test_layer_descriptions():
    assert layer("Linear").arguments[:3] == ("in_features", "out_features", "bias")
    assert layer("Linear").optional == {"bias": "bias"}
    assert layer("RNN").arguments[:5] == ("input_size", "hidden_size", "num_layers", "nonlinearity", "bias")
    assert layer("LSTM").defaults["batch_first"] is False
    assert layer("BatchNorm1d").buffers == ("running_mean", "running_var", "num_batches_tracked")
    assert layer("LSTM").behaviour(("t", "n"), True) == layer("LSTM").behaviour(("t",), True)
    assert layer("ReLU").behaviour(("t",), True).attached == (False,)
    assert layer("ReLU").behaviour(("g",), True, inplace=True).alias == "self"
    assert layer("Dropout").behaviour(("g",), True, training=False).alias == "view"


@pytest.mark.parametrize(
    ("case", "verdict", "message"),
    [
        (("add", True, True, None, None), "raises-attached", "Can't call numpy() on Tensor that requires grad"),
        (("add", True, False, 1, 1), "tensor", ""),
        (("add", False, True, -1, 1), "tensor", ""),
        (("sub", False, False, 1, 7), "raises", "unsupported operand type(s) for -: 'numpy.ndarray' and 'Tensor'"),
        (("truediv", False, False, 1, 1), "tensor", ""),
        (("matmul", True, True, 0, 0), "unknown", ""),
    ],
)
def test_array_operators(case, verdict, message):
    assert (array_operation(*case), array_error(*case)) == (verdict, message)


def test_numpy_functions():
    assert numpy_function("mean", "list") == "raises-attached"
    assert numpy_function("mean", "tensor") == "raises"
    assert numpy_function("squeeze", "tensor") == "runs"


KINDS = st.lists(st.sampled_from("gtGTns"), max_size=6).map(tuple)
KEYWORDS = st.lists(st.sampled_from(["input", "other", "dim", "out", "loc", "logits", "?"]), max_size=3).map(tuple)


def assert_consistent(behaviour, kinds):
    assert len(behaviour.attached) == len(behaviour.dtype) == abs(behaviour.outputs)
    assert all(kinds[position] in "gG" for position in behaviour.flows)
    assert all(kinds[position] in "gtGT" for position in behaviour.saves + behaviour.may_save)
    assert all(output < abs(behaviour.outputs) for output in behaviour.saves_outputs + behaviour.may_save_outputs)
    assert not set(behaviour.saves) & set(behaviour.may_save)
    assert not (behaviour.frees and behaviour.may_free)
    assert behaviour.frees or not (behaviour.saves or behaviour.saves_outputs)


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(KINDS, KEYWORDS, st.booleans())
def test_every_call_gets_a_consistent_answer(kinds, keywords, flag):
    for name in storage.names("operations"):
        behaviour = operation(name).behaviour(kinds, keywords)
        assert_consistent(behaviour, kinds)
        assert {"g", "G"} & set(kinds) or not any(behaviour.attached)
    for name in storage.names("layers"):
        assert_consistent(layer(name).behaviour(kinds, flag, not flag, flag), kinds)
    for name in storage.names("distributions"):
        assert_consistent(distribution(name).constructor(keywords, kinds), kinds)
        assert_consistent(distribution(name).member("log_prob", keywords, kinds, "t"), (*kinds, "t"))
