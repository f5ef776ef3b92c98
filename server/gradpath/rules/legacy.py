"""Declares the silent rules that do not yet declare themselves."""

from gradpath.rules.declaration import Rule

_ORDER = """cut-gradient untrained-parameters stale-gradients discarded-gradients attached-target attached-advantage
attached-old-policy reparameterized-score crossed-gradients ineffective-clip aliased-target frozen-target graph-leak
needless-graph needless-retain-graph""".split()  # noqa: SIM905


def _builders():
    from gradpath.fixes.builders import attached, gradients, parameters, reconnecting

    return {
        "untrained-parameters": (
            parameters.plain_container,
            parameters.missing_step,
            parameters.rebound_leaf,
            parameters.missing_parameters,
        ),
        "cut-gradient": (reconnecting.cut_term,),
        "attached-target": (attached.target,),
        "attached-advantage": (attached.advantage,),
        "attached-old-policy": (attached.old_policy,),
        "reparameterized-score": (attached.own_sample,),
        "stale-gradients": (gradients.missing_clear,),
        "discarded-gradients": (gradients.early_clear,),
        "crossed-gradients": (gradients.stray_gradients,),
        "ineffective-clip": (gradients.misplaced_clip,),
        "aliased-target": (parameters.own_weights,),
        "graph-leak": (attached.leak,),
        "needless-graph": (attached.needless_graph,),
        "needless-retain-graph": (attached.needless_retain_graph,),
    }


def adapt(name, module):
    return Rule(
        name,
        lambda recording, _: module.check(recording.view(module.Training)),
        lambda: _builders().get(name, ()),
        supersedes=tuple(_ORDER[_ORDER.index(name) + 1 :]),
        uncovers=("numpy-on-graph",) * (name == "cut-gradient"),
        loses_gradient=name == "cut-gradient",
    )
