"""Libraries that need a GPU or several processes, so that no real run confirms them, and how libraries are found."""

import pytest

from tests.stacks.support import Folder

LOOP = """
import torch
from torch import nn
{build}
for _ in range(5):
    net(torch.randn(4, 3)).pow(2).mean().backward()
    optimizer.step()
"""
BUILDS = {
    "fsdp": """
from torch.distributed.fsdp import FullyShardedDataParallel
torch.distributed.init_process_group("nccl")
net = FullyShardedDataParallel(nn.Linear(3, 1), device_id=torch.distributed.get_rank())
optimizer = torch.optim.SGD(net.parameters())
""",
    "fully_shard": """
net = nn.Sequential(nn.Linear(3, 2), nn.SyncBatchNorm(2))
torch.distributed.fsdp.fully_shard(net)
optimizer = torch.optim.SGD(net.parameters())
""",
    "bitsandbytes": """
import bitsandbytes as bnb
net = nn.Sequential(nn.Linear(3, 4), bnb.nn.Linear4bit(4, 1, bias=False))
optimizer = bnb.optim.PagedAdamW8bit(net[0].parameters())
""",
}


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_the_whole_step_is_seen(tmp_path, build):
    program = LOOP.format(build=build)
    folder = Folder(tmp_path, {"main.py": program})
    assert folder.problems() == ["main.py: warning stale-gradients"]
    folder.edit("main.py", program + "    optimizer.zero_grad()\n")
    assert folder.report().findings == ()


@pytest.mark.parametrize("module", ["torch.utils.unheard_of", "einops.unheard_of", "torchrl.unheard_of"])
def test_the_source_of_a_modelled_library_is_not_followed(tmp_path, monkeypatch, module):
    installed = f"env/lib/python3.11/site-packages/{module.replace('.', '/')}.py"
    program = f"import torch\nfrom {module} import cut\ncut(torch.ones(1, requires_grad=True)).backward()"
    files = {installed: "def cut(x):\n    return x.detach()", "env/pyvenv.cfg": "", "project/main.py": program}
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    (note,) = Folder(tmp_path, files).report("project").findings
    assert f"`{module}.cut` is not modelled" in note.message


@pytest.mark.parametrize("width", ['parser.parse_args(["--width", "4"])', "with_default(4)"])
def test_a_parser_follows_what_the_program_gives_it(tmp_path, width):
    program = f"""
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, default=3)
        torch.nn.Linear(3, 1)(torch.ones(parser.parse_args().width))

        def with_default(width):
            parser.set_defaults(width=width)
            return parser.parse_args([])

        torch.nn.Linear(4, 1)(torch.ones({width}.width))
        """
    assert Folder(tmp_path, {"main.py": program}).problems() == []


def test_a_size_from_unseen_code_is_no_network(tmp_path):
    program = """
        import torch, unseen
        class Critic(torch.nn.Module):
            def __init__(self, size):
                super().__init__()
                self.size, self.layer = size, torch.nn.Linear(size + 1, 1)
        optimizer = torch.optim.SGD(Critic(unseen.observations().size).parameters())
        """
    script = tmp_path / "main.py"
    drawn = Folder(tmp_path, {"main.py": program}).project.check([script], explain=True).gradient_map(script)
    assert [node.kind for node in drawn.nodes] == ["network", "optimizer"]


def test_an_unseen_simulator_may_pass_on_the_graph_of_an_unseen_action(tmp_path):
    program = """
        import torch, unseen
        env = unseen.Simulator()
        state = env.reset()
        state, reward, done, info = env.step(unseen.policy(state))
        (torch.zeros(1) + reward).mean().backward()
        """
    assert Folder(tmp_path, {"main.py": program}).problems() == []
