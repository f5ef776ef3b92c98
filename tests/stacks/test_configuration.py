"""Programs that are put together from configuration files."""

import json

import pytest

from gradpath.results import GradpathError
from tests.stacks.support import Folder

AGENTS = """
import torch

class Sound:
    def __init__(self, net, optimizer="SGD"):
        self.net = net
        self.optimizer = getattr(torch.optim, optimizer)(net.parameters(), lr=0.1)

    def update(self):
        self.optimizer.zero_grad()
        self.net(torch.randn(4, 2)).pow(2).mean().backward()
        self.optimizer.step()

class Twice(Sound):
    def update(self):
        loss = self.net(torch.randn(4, 2)).pow(2).mean()
        loss.backward()
        loss.backward()
"""
HYDRA = {
    "agents.py": AGENTS,
    "main.py": """
        import hydra

        @hydra.main(version_base=None, config_path="conf", config_name="config")
        def main(cfg):
            agent = hydra.utils.instantiate(cfg.agent)
            for _ in range(cfg.steps):
                agent.update()

        if __name__ == "__main__":
            main()
    """,
    "conf/config.yaml": "defaults: [{agent: first}, _self_]\nsteps: 5\nagent:\n"
    "  net: {_target_: torch.nn.Linear, in_features: 2, out_features: 1}",
    "conf/agent/first.yaml": "_target_: agents.Sound",
    "conf/agent/second.yaml": "_target_: agents.Twice",
}
LOADING = """
import argparse, importlib, json, os, pathlib, sys, torch, yaml
import tomli
parser = argparse.ArgumentParser()
{option}
args = parser.parse_args()
config = {load}
cls = getattr(importlib.import_module(config["module"]), config["class"])
cls(torch.nn.Linear(2, 1), **config["options"]).update()
"""
ERROR, WARNING = ["agents.py: error freed-graph"], ["agents.py: warning freed-graph"]


def settings(name):
    return json.dumps({"module": "agents", "class": name, "options": {"optimizer": "Adam"}})


def loading(root, load, option="", **files):
    files = {name.replace("__", "/").replace("_", "."): text for name, text in files.items()}
    return Folder(root, {"agents.py": AGENTS, "main.py": LOADING.format(option=option, load=load), **files})


@pytest.mark.parametrize(
    "load",
    [
        "yaml.safe_load(open('cfg/a.yaml'))",
        "yaml.load(open(os.path.join(os.path.dirname(__file__), 'cfg', 'a.yaml')).read(), Loader=yaml.FullLoader)",
        "json.loads((pathlib.Path(__file__).parent / 'cfg' / 'a.yaml').read_text())",
        "tomli.load(pathlib.Path('cfg', 'a.toml').open('rb'))",
    ],
)
def test_a_loaded_file_decides_what_runs(tmp_path, load):
    toml = 'module = "agents"\nclass = "Twice"\n[options]'
    assert loading(tmp_path, load, cfg__a_yaml=settings("Twice"), cfg__a_toml=toml).problems() == ERROR


@pytest.mark.parametrize(
    ("option", "path", "named"),
    [
        ("parser.add_argument('--config', default='cfg/a.yaml')", "args.config", "--config cfg/b.yaml"),
        ("parser.add_argument('-c', '--config', required=True)", "pathlib.Path(args.config)", "--config cfg/b.yaml"),
        ("parser.add_argument('--config')", "args.config", "--config cfg/b.yaml"),
        ("parser.add_argument('config')", "args.config", "cfg/b.yaml"),
        ("parser.add_argument('--name', default='a')", "f'cfg/{args.name}.yaml'", "--name b"),
        ("", "sys.argv[1]", "cfg/b.yaml"),
    ],
)
def test_another_file_is_tried_and_named(tmp_path, option, path, named):
    files = {"cfg__a_yaml": settings("Sound"), "cfg__b_yaml": settings("Twice")}
    folder = loading(tmp_path, f"yaml.safe_load(open({path}))", option, **files)
    assert folder.problems() == WARNING
    assert f"`main.py {named}`" in folder.messages("freed-graph")[0]
    assert folder.is_traced()


def test_another_option_of_a_group_is_tried_and_named(tmp_path):
    folder = Folder(tmp_path, HYDRA)
    assert folder.problems() == folder.problems("agents.py") == WARNING
    assert "`main.py agent=second`" in folder.messages("freed-graph")[0]


def test_a_primary_configuration_is_found_when_none_is_named(tmp_path):
    whole = HYDRA["conf/config.yaml"].partition("\n")[2] + "\n  _target_: agents.Twice"
    main = HYDRA["main.py"].replace(', config_name="config"', "")
    folder = Folder(tmp_path, {"agents.py": AGENTS, "main.py": main, "conf/runs/x.yaml": whole})
    assert "`main.py --config-dir=conf/runs --config-name=x`" in folder.messages("freed-graph")[0]


def test_another_primary_configuration_is_tried_when_the_named_one_is_missing(tmp_path):
    whole = HYDRA["conf/config.yaml"].partition("\n")[2] + "\n  _target_: agents.Twice"
    folder = Folder(tmp_path, {"agents.py": AGENTS, "main.py": HYDRA["main.py"], "conf/renamed.yaml": whole})
    assert "`main.py --config-name=renamed`" in folder.messages("freed-graph")[0]


@pytest.mark.parametrize("arguments", ['"agent=second"', '["steps=3", "agent._target_=agents.Twice"]'])
def test_the_users_arguments_are_no_assumption(tmp_path, arguments):
    folder = Folder(tmp_path, {**HYDRA, "gradpath.toml": f'[arguments]\n"main.py" = {arguments}'})
    assert folder.problems() == ERROR
    assert "This is with `main.py agent" in folder.messages("freed-graph")[0]


@pytest.mark.parametrize(
    "parsing",
    [
        "parser = argparse.ArgumentParser()\nparser.add_argument('--again', action='store_true')\n"
        "parser.add_argument('--times', type=int, default=1)\nargs = parser.parse_args()",
        "@dataclasses.dataclass\nclass Args:\n    again: bool = False\n    times: int = 1\nargs = tyro.cli(Args)",
    ],
    ids=["argparse", "tyro"],
)
def test_arguments_reach_a_parser(tmp_path, parsing):
    program = f"import argparse, dataclasses, torch, tyro\n{parsing}\nloss = torch.ones(1, requires_grad=True).exp()\n"
    program += "for _ in range(args.times if args.again else 1):\n    loss.backward()\n"
    folder = Folder(tmp_path, {"main.py": program})
    assert folder.problems() == []
    folder.edit("gradpath.toml", '[arguments]\n"main.py" = "--again --times=2"')
    assert folder.problems() == ["main.py: error freed-graph"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('main.py = "a=1"', "needs a script's name in quotes"),
        ('"mian.py" = "a=1"', "Did you mean `main.py`"),
        ('"main.py" = "a=\'1"', "cannot be split as a shell would: no closing quotation"),
        ('"main.py" = 1', "must be a list of strings"),
    ],
)
def test_mistakes_in_the_setting(tmp_path, table, message):
    with pytest.raises(GradpathError, match=message):
        Folder(tmp_path, {**HYDRA, "gradpath.toml": f"[arguments]\n{table}"}).report()


def test_editing_a_configuration_refreshes_the_findings(tmp_path):
    folder = Folder(tmp_path, HYDRA)
    assert folder.problems() == WARNING
    folder.edit("conf/agent/first.yaml", "_target_: agents.Twice")
    assert folder.problems() == ERROR
    folder.workspace.set_text(tmp_path / "conf/agent/first.yaml", "_target_: agents.Sound")
    assert folder.problems() == WARNING


def test_a_file_that_appears_is_noticed(tmp_path):
    folder = loading(tmp_path, "json.load(open('cfg/a.json'))")
    assert ERROR[0] not in folder.problems()
    folder.edit("cfg/a.json", settings("Twice"))
    assert folder.problems() == ERROR


def test_a_file_outside_the_project_or_written_by_the_program_is_not_read(tmp_path):
    (tmp_path / "a.json").write_text(settings("Twice"))
    assert ERROR[0] not in loading(tmp_path / "one", "json.load(open('../a.json'))").problems()
    rewritten = "open('a.json', 'w') and json.load(open('a.json'))"
    assert ERROR[0] not in loading(tmp_path / "two", rewritten, a_json=settings("Twice")).problems()


@pytest.mark.parametrize("lookup", ["AGENTS[name]", "AGENTS.get(name)", "name in AGENTS and AGENTS[name]"])
def test_a_module_that_only_registers_itself_is_run(tmp_path, lookup):
    files = {
        "registry.py": f"""
            AGENTS = {{}}
            def register(cls):
                assert cls.__name__.lower() not in AGENTS
                AGENTS[cls.__name__.lower()] = cls
                return cls
            def make(name, *arguments):
                return ({lookup})(*arguments)
        """,
        "agents.py": AGENTS.replace("class ", "@register\nclass ").replace(
            "torch\n", "torch\nfrom registry import *\n"
        ),
        "main.py": "import torch, agents, registry\nregistry.make('twice', torch.nn.Linear(2, 1)).update()",
    }
    assert Folder(tmp_path, files).problems() == ERROR


def bomb(step):
    return "k0: &k0 {a: 1, b: 2}\n" + "".join(f"k{n}: &k{n} {step.replace('@', f'k{n - 1}')}\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [1", "it is not valid YAML (expected ',' or ']', but got '<stream end>', at line 1)"),
        ("a: !!int x", "it is not valid YAML"),
        ("a: !!bool x", "it is not valid YAML"),
        ("a: \x01", "it is not valid YAML"),
        (bomb("[*@, *@]"), "it expands to more than 20,000 values"),
        (bomb("{<<: [*@, *@]}"), "it expands to more than 20,000 values"),
        ("a: &a [*a]", "an alias in it refers to the value that holds it"),
        ("[" * 50_000, "it is nested more than 48 deep"),
        ("a: 1\n" * 50_000, "it has more than 200,000 characters"),
        ("defaults: [{agent: third}]", "`agent/third` was not found"),
        ("defaults: [config]", "`config` includes itself"),
        ("defaults: [3]", "an entry of its defaults list is neither"),
        ("a: ${b}\nb: ${a}", "its interpolations form a cycle"),
        ("a: ${b", "an interpolation in it is not closed"),
        ("k0: ab\n" + "".join(f"k{n + 1}: ${{k{n}}}${{k{n}}}\n" for n in range(40)), "more than 4,096 characters"),
        ("agent: {_target_: agents.Sound, net: '${agent}'}", "it is nested more than 48 deep"),
        (bomb("['${@}', '${@}']") + "agent: {_target_: agents.Sound, net: '${k39}'}", "more than 20,000 values"),
    ],
    ids=lambda value: value[:24],
)
def test_a_broken_or_explosive_file_gets_a_note(tmp_path, text, cause):
    folder = Folder(tmp_path, {**HYDRA, "conf/config.yaml": text})
    assert not folder.report().failures
    assert any(cause in message for message in folder.messages("not-analysed")), folder.messages("not-analysed")


def test_no_tag_or_resolver_runs(tmp_path):
    mark = tmp_path / "ran"
    config = (
        f"a: !!python/object/apply:builtins.open ['{mark}', w]\nb: ${{touch:'{mark}'}}\n" + HYDRA["conf/config.yaml"]
    )
    resolver = (
        "import hydra, omegaconf\n        omegaconf.OmegaConf.register_new_resolver('touch', lambda p: open(p, 'w'))"
    )
    files = {**HYDRA, "conf/config.yaml": config, "main.py": HYDRA["main.py"].replace("import hydra", resolver)}
    assert Folder(tmp_path, files).is_traced()
    assert not mark.exists()


FLAGGED = """
import hydra, torch

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(cfg):
    loss = torch.ones(1, requires_grad=True).exp()
    loss.backward(retain_graph=cfg.keep)
    if cfg.extra.on:
        loss.backward()

main()
"""


@pytest.mark.parametrize(
    ("keep", "extra", "expected"),
    [("true", "true", []), ("false", "true", ["error"]), ("false", "false", ["warning"])],
)
def test_a_flag_is_flipped_only_to_reach_a_training_step(tmp_path, keep, extra, expected):
    folder = Folder(tmp_path, {"main.py": FLAGGED, "config.yaml": f"keep: {keep}\nextra: {{'on': {extra}}}"})
    assert folder.problems() == [f"main.py: {each} freed-graph" for each in expected]
    assert all(("`main.py extra.on=true`" in each) == (extra == "false") for each in folder.messages("freed-graph"))


PLUGINS = {
    "agents.py": AGENTS,
    "plugins/__init__.py": """
        import importlib, pkgutil
        KINDS = {}
        for each in pkgutil.iter_modules(__path__):
            importlib.import_module(f"plugins.{each.name}")
    """,
    "plugins/second.py": "import agents, plugins\nplugins.KINDS['again'] = agents.Twice",
    "a.yaml": "name: Twice",
}


@pytest.mark.parametrize(
    "choosing",
    [
        "cls = plugins.KINDS['again']",
        "cls = vars(agents)['Twice']",
        "cls = sys.modules['agents'].__dict__['Twice']",
        "cls = importlib.import_module('.second', 'plugins').agents.Twice",
        "cls = __import__('agents').Twice",
        "cls = pydoc.locate('agents.Twice')",
        "try:\n    cls = vars(agents)['Other']\nexcept KeyError:\n    cls = agents.Twice",
        "cls = getattr(agents, YAML().load(pathlib.Path(sys.argv[0]).parent / 'a.yaml')['name'])",
        "cls = getattr(agents, YAML().load(open(f'{pathlib.Path.cwd()}/a.yaml'))['name'])",
        "cls = dataclasses.make_dataclass('Options', ['a', ('cls', type, agents.Twice)])(1).cls",
        "from main import agents as same\ncls = same.Twice",
        "flags.DEFINE_string('name', 'Twice', '')\ncls = getattr(agents, flags.FLAGS.name)",
    ],
)
def test_ways_from_a_name_to_a_class(tmp_path, choosing):
    imports = "import agents, dataclasses, importlib, pathlib, plugins, pydoc, sys, torch\n"
    imports += "from absl import flags\nfrom ruamel.yaml import YAML\n"
    main = f"{imports}{choosing}\ncls(torch.nn.Linear(2, 1)).update()"
    assert Folder(tmp_path, {**PLUGINS, "main.py": main}).problems() == ERROR


def test_a_training_hook_that_no_run_entered_is_sought(tmp_path):
    module = """
        import lightning, torch
        class Quiet(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = torch.nn.Linear(2, 1)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
            def training_step(self, batch, index):
                return self.net(batch).mean()
        class Loud(Quiet):
            def training_step(self, batch, index):
                return self.net(batch).numpy()
    """
    main = HYDRA["main.py"].replace("agent.update()", "hydra.utils.instantiate(cfg.trainer).fit(agent)")
    files = {
        "agents.py": module,
        "main.py": main,
        "conf/config.yaml": "defaults: [{agent: first}]\nsteps: 1\ntrainer: {_target_: lightning.Trainer}",
        "conf/agent/first.yaml": "_target_: agents.Quiet",
        "conf/agent/second.yaml": "_target_: agents.Loud",
    }
    (message,) = Folder(tmp_path, files).messages("numpy-on-graph")
    assert "`main.py agent=second`" in message


def test_keys_that_are_no_names_do_no_harm(tmp_path):
    odd = "\n  optimizer: Adam\nodd: {1: a, ~: b, 2.5: [c], true: {keys: 1}, '': '${}', '__class__': 2}"
    main = HYDRA["main.py"].replace(
        "agent.update()", "agent.update()\n                agent.cfg = __import__('copy').deepcopy(cfg)"
    )
    folder = Folder(tmp_path, {**HYDRA, "main.py": main, "conf/config.yaml": HYDRA["conf/config.yaml"] + odd})
    script = tmp_path / "main.py"
    result = folder.project.check([script, tmp_path / "agents.py"], explain=True)
    assert not result.report.failures
    assert all(call.traced for call in result.report.backward_calls)
    assert result.gradient_map(script).nodes
    assert result.hover(tmp_path / "agents.py", 11) is not None
