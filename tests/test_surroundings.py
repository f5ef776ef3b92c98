"""A bug has one verdict, whatever loop schedules its update and whatever is set up around it."""

import re
from textwrap import indent

import pytest

from gradpath.results import Severity
from tests.support.analyse import analyse

HEAD = """\
import argparse, copy, itertools, os, random, time, torch
from collections import deque
from torch import nn
from torch.distributions import Categorical
parser = argparse.ArgumentParser()
parser.add_argument("--resume")
args = parser.parse_args()
critic, actor = (nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, outputs)) for outputs in (1, 2))
target = copy.deepcopy(critic)
critic_opt, actor_opt = torch.optim.Adam(critic.parameters()), torch.optim.Adam(actor.parameters())
log, history, best = [], {}, 1e9
loader = torch.utils.data.DataLoader(torch.randn(5000, 4), 4)
"""
UPDATE = """\
s, s2, r, a = torch.randn(6, 4), torch.randn(6, 4), torch.randn(6, 1), torch.randint(2, (6,))
y = r + 0.9 * target(s2).detach()
loss = nn.functional.mse_loss(critic(s), y)
critic_opt.zero_grad()
loss.backward()
nn.utils.clip_grad_norm_(critic.parameters(), 1.0)
critic_opt.step()
advantage = (y - critic(s)).detach().squeeze(1)
actor_opt.zero_grad()
(-Categorical(logits=actor(s)).log_prob(a) * advantage).mean().backward()
actor_opt.step()
log.append(loss.item())
if t % 500 == 0:
    target.load_state_dict(critic.state_dict())
"""
CLIP = "nn.utils.clip_grad_norm_(critic.parameters(), 1.0)"
BUGS = {
    None: ("", ""),
    "stale-gradients": ("actor_opt.zero_grad()", "pass"),
    "discarded-gradients": ("loss.backward()", "loss.backward(), critic_opt.zero_grad()"),
    "ineffective-clip": (f"{CLIP}\ncritic_opt.step()", f"critic_opt.step()\n{CLIP}"),
    "untrained-parameters": ("actor_opt.step()", "pass"),
    "graph-leak": ("log.append(loss.item())", "log.append(loss)"),
    "frozen-target": ("target.load_state_dict(critic.state_dict())", "pass"),
    "aliased-target": ("target = copy.deepcopy(critic)", "target = critic"),
    "wrong-bootstrap": ("target(s2)", "target(s)"),
    "attached-target": ("target(s2).detach()", "critic(s2) + 0.1 * target(s2).detach()"),
    "attached-advantage": ("(y - critic(s)).detach()", "(y - actor(s)[:, :1])"),
    "activation-mismatch": ("logits=actor(s)", "logits=actor(s).softmax(1)"),
    "wrong-axis": ("logits=actor(s)", "probs=actor(s).softmax(0)"),
    "crossed-batch": (".detach().squeeze(1)", ".detach()"),
}
PLAIN = "for t in range(100000):\n    if t > 500:\n        UPDATE\n"
SURROUNDINGS = {
    "plain": PLAIN,
    "bursts": "for t in range(100000):\n if t >= 1000 and t % 50 == 0:\n  for _ in range(50):\n   UPDATE",
    "countdown": "wait = 300\nfor t in range(100000):\n wait -= 1\n if wait <= 0:\n  wait = 25\n  UPDATE",
    "ratio": "n = 0\nfor t in range(100000):\n while n < (t - 1000) * 0.25:\n  n += 1\n  UPDATE",
    "clock": "start, t = time.time(), 0\nwhile time.time() - start < 3600:\n t += 1\n if t > 1000:\n  UPDATE",
    "end of a loader": (
        "t = 0\nfor _ in range(50):\n for i, _ in enumerate(loader):\n  t += 1\n"
        "  if (i + 1) % 16 == 0 or i + 1 == len(loader):\n   UPDATE"
    ),
    "end of an episode": (
        "t = 0\nfor _ in range(999):\n for _ in range(500):\n  t += 1\n  done = random.random() < 0.02\n"
        "  if done or t % 20 == 0:\n   UPDATE\n  if done: break"
    ),
    "a wrapping count, in episodes": (
        "t, tick, memory = 0, 0, deque(maxlen=100000)\nfor episode in range(1, 2001):\n for _ in range(1000):\n"
        "  memory.append(t)\n  t, tick = t + 1, (tick + 1) % 7\n  if tick == 0:\n   if len(memory) > 64:\n    UPDATE\n"
        "  if random.random() < 0.1: break\n if episode % 100 == 0:\n  print(episode)"
    ),
    "a wrapping count, after some episodes": (
        "t, tick, memory = 0, 0, deque(maxlen=100000)\nfor episode in range(1, 2001):\n done = False\n"
        " while not done:\n  memory.append(t)\n  t, tick, done = t + 1, (tick + 1) % 50, random.random() < 0.1\n"
        "  if episode > 10 and len(memory) > 64:\n   if tick == 0:\n    UPDATE\n if random.random() < 0.001: break"
    ),
    "epochs, after a rollout longer than an episode": (
        "t = 0\nwhile True:\n for _ in range(1000):\n  t += 1\n  if t % 2048 == 0:\n   for _ in range(4):\n    UPDATE\n"
        "  if random.random() < 0.01: break"
    ),
    "checkpoint that may be missing": f'try:\n actor.load_state_dict(torch.load("a"))\nexcept OSError:\n pass\n{PLAIN}',
    "whole network resumed": f"if args.resume:\n critic = torch.load(args.resume)\n{PLAIN}",
    "optimizer in both arms": (
        'if os.environ.get("SGD"):\n critic_opt = torch.optim.SGD(critic.parameters())\n'
        f"else:\n critic_opt = torch.optim.Adam(critic.parameters())\n{PLAIN}"
    ),
    "best network kept": f"{PLAIN}        if loss < best:\n         best, _ = loss, copy.deepcopy(critic)",
}


def alarms(surrounding, rule):
    head, update = (part.replace(*BUGS[rule]) for part in (HEAD, UPDATE))
    loop = re.sub(r"( +)UPDATE", lambda found: indent(update, found[1]), surrounding)
    findings = analyse(head + loop).report.findings
    return {each.rule for each in findings if each.severity is not Severity.INFO or each.rule == "unchecked"}


@pytest.mark.parametrize("rule", BUGS)
@pytest.mark.parametrize("name", SURROUNDINGS)
def test_the_verdict_stays(name, rule):
    assert alarms(SURROUNDINGS[name], rule) == {rule} - {None}


@pytest.mark.parametrize("rule", ["stale-gradients", "graph-leak"])
def test_a_step_whose_followed_passes_exclude_each_other_is_not_passed_as_clean(rule):
    warm_up_of_one_episode = (
        "t = 0\nfor _ in range(2000):\n for _ in range(1000):\n  t += 1\n  if t >= 1000 and t % 50 == 0:\n   UPDATE\n"
        "  if random.random() < 0.001: break"
    )
    assert alarms(warm_up_of_one_episode, rule) & {rule, "unchecked"}
