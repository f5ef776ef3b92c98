"""Composition, interpolation and instantiation, with Hydra and OmegaConf as the judges.

Each program leaves its answer in `result`. It is run for real, and on abstract values.
"""

import runpy
import sys
from contextlib import suppress

import pytest
from hydra.core.global_hydra import GlobalHydra

from gradpath.analysis import Entry
from gradpath.analysis.runs import run_entry
from gradpath.domain.values import Dict, Instance, List
from tests.stacks.support import Folder

FILES = {
    "conf/config.yaml": """
        defaults:
          - base
          - agent: sac
          - agent@rival: td3
          - env: ${agent}_env
          - optional extras: nowhere
          - experiment: null
          - callbacks: [save, stop]
          - _self_
          - override hydra/job_logging: disabled
        seed: 1
        agent: {gamma: 0.5}
        name: run-${seed}-${agent.name}
        sizes: [64, "${env.width}", {inner: "${..0}"}]
    """,
    "conf/late.yaml": "defaults: [_self_, {agent: sac}]\nagent: {gamma: 0.5, name: mine}\nenv: {width: 2}",
    "conf/base.yaml": "seed: 0\nrate: 1e-3\nday: 2020-01-01\nflags: {fast: yes, rest: ~}",
    "conf/agent/sac.yaml": """
        defaults: [common, {net: small}, {/optimizer: adam}, {/optimizer@critic.optimizer: sgd}]
        name: sac
        width: ${env.width}
        half: ${.net.depth}
    """,
    "conf/agent/td3.yaml": "defaults: [common@_here_, net/large]\nname: td3",
    "conf/agent/common.yaml": "gamma: 0.99\nname: ???",
    "conf/agent/net/small.yaml": "depth: 1",
    "conf/agent/net/large.yaml": "depth: 4",
    "conf/optimizer/adam.yaml": "kind: adam",
    "conf/optimizer/sgd.yaml": "kind: sgd",
    "conf/env/sac_env.yaml": "width: 3",
    "conf/env/td3_env.yaml": "# A comment.\n# @package env\nwidth: 5",
    "conf/callbacks/save.yaml": "save: true",
    "conf/callbacks/stop.yaml": "# @package hooks.last\nstop: true",
    "conf/debug/on.yaml": "# @package _global_\nseed: 9",
    "conf/experiment/big.yaml": """
        # @package _global_
        defaults: [{override /agent/net: large}]
        rate: 0.1
    """,
}
MAIN = """
import hydra
from omegaconf import OmegaConf

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    global result
    result = OmegaConf.to_container(cfg, resolve=True)

main()
"""
QUIET = ["hydra.run.dir=.", "hydra.output_subdir=null", "hydra/hydra_logging=none", "hydra/job_logging=none"]
PRELUDE = """
import copy, dataclasses, functools
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from hydra.utils import get_class, instantiate
from omegaconf import MISSING, DictConfig, OmegaConf, open_dict
from parts import Part
create = OmegaConf.create
"""
PARTS = """
class Part:
    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = list(args), kwargs
"""
PROGRAMS = {
    "forward and relative references": """
        cfg = create({"a": "${b.c}", "b": {"c": "${..d}", "e": "${.c}!"}, "d": 4, "f": "${b.${g}}", "g": "e"})
        result = [cfg.a, cfg["b"].e, cfg.f, cfg.get("z", 7), "d" in cfg, hasattr(cfg, "z"), dict(**cfg.b)]
    """,
    "escapes and selections": r"""
        cfg = create({"a": "\\${b}", "b": [1, [2, 3]], "c": "${b[1][0]}",
                      "d": "${oc.select:z,5}", "e": "${oc.select:c}"})
        result = [cfg.a, cfg.c, cfg.d, cfg.e, OmegaConf.select(cfg, "b.1.1"), OmegaConf.select(cfg, "y.z", default=8)]
    """,
    "a write is seen through references": """
        cfg = create({"size": "???", "net": {"size": "${size}", "name": "n${.size}"}})
        cfg.size = 3
        frozen = copy.deepcopy(cfg)
        OmegaConf.resolve(frozen)
        cfg["size"] = frozen.size = 4
        with open_dict(cfg):
            cfg.more = {"again": "${net.name}"}
        OmegaConf.update(cfg, "deep.er", 1)
        result = [cfg.net.name, frozen.net.name, cfg.more.again, cfg.deep.er]
    """,
    "merging comes before resolving": """
        low = create({"a": "${b}", "b": 1, "c": {"x": 1, "y": [1, 2]}, "d": 2})
        cfg = OmegaConf.merge(low, {"c": {"y": [3]}, "d": "???"}, OmegaConf.from_dotlist(["b=5", "c.z=null"]))
        result = [OmegaConf.to_container(cfg, resolve=True), OmegaConf.to_container(low)]
    """,
    "a resolver of the program's": """
        OmegaConf.register_new_resolver("times", lambda a, b: a * b, replace=True)
        result = create({"a": 3, "b": "${times:${a}, 2}"}).b
    """,
    "structured": """
        @dataclasses.dataclass
        class Net:
            depth: int = 2
            width: int = MISSING
        @dataclasses.dataclass
        class Config:
            net: Net = dataclasses.field(default_factory=Net)
            seed: int = 0
        ConfigStore.instance().store(name="schema", node=Config)
        ConfigStore.instance().store(group="net", name="deep", node=Net(depth=9))
        with initialize(version_base=None):
            cfg = compose("schema", overrides=["+net=deep", "net.width=4"])
        built = OmegaConf.to_object(cfg)
        result = [type(built.net).__name__, built.net.depth, built.net.width, isinstance(cfg.net, DictConfig)]
    """,
    "instantiation": """
        inner = {"_target_": "parts.Part", "_args_": [1], "k": "${top}"}
        cfg = create({"top": 7, "outer": {"_target_": "parts.Part", "one": inner, "many": [inner],
                                          "more": {"x": inner}}})
        built = instantiate(cfg.outer, 5, extra=[2], one={"j": 1})
        lazy = instantiate(cfg.outer, _recursive_=False)
        later = instantiate(cfg.outer.one, _partial_=True)(k=8)
        got = built.kwargs
        result = [built.args, got["one"].kwargs, got["many"][0].args, got["more"].x.kwargs, got["extra"]]
        result += [lazy.kwargs["one"].k, later.args, later.kwargs, get_class("parts.Part") is Part, instantiate(None)]
    """,
}


def concrete(value):
    if isinstance(value, Instance):
        return concrete(value.payload)
    if isinstance(value, Dict):
        return {key: concrete(each) for key, each in value.slots.items()}
    return [concrete(each) for each in value.entries] if isinstance(value, List) else value


def agree(root, files, monkeypatch, arguments=()):
    folder, script = Folder(root, files), root / "main.py"
    monkeypatch.chdir(root)
    monkeypatch.syspath_prepend(root)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments, *QUIET])
    try:
        real = runpy.run_path(str(script), run_name="__main__")["result"]
    finally:
        GlobalHydra.instance().clear()
        with suppress(KeyError):
            del sys.modules["parts"]
    run = run_entry(folder.workspace, Entry(script, arguments=tuple(arguments)))
    assert not run.outcome.findings
    assert concrete(run.recording.modules[script].names["result"]) == real


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "agent=td3",
        "agent@rival=sac agent/net=large optimizer@agent.optimizer=sgd",
        "experiment=big +debug=on",
        "callbacks=[save] ~agent@rival",
        "seed=2 agent.gamma=1e-2 +new.key=[a,1,{b:null}] ++rate='3' ~flags.fast sizes.0=true",
        "--config-name late",
    ],
)
def test_composition(tmp_path, monkeypatch, arguments):
    agree(tmp_path, {**FILES, "main.py": MAIN}, monkeypatch, arguments.split())


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(tmp_path, monkeypatch, name):
    program = PRELUDE + PROGRAMS[name].replace("\n        ", "\n")
    agree(tmp_path, {"main.py": program, "parts.py": PARTS}, monkeypatch)


@pytest.mark.parametrize("place", ["pkg://shipped/conf", "pkg://shipped.conf", "file://shipped/conf"])
def test_the_search_path(tmp_path, monkeypatch, place):
    files = {
        "conf/config.yaml": f"defaults: [{{agent: sac}}, _self_]\nhydra: {{searchpath: ['{place}']}}",
        "shipped/conf/agent/sac.yaml": "name: sac",
        "shipped/__init__.py": "",
        "shipped/conf/__init__.py": "",
    }
    for name in ("shipped", "shipped.conf"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    agree(tmp_path, {**files, "main.py": MAIN}, monkeypatch)
