"""Fix on save must not harm a correct program that is not finished yet."""

import pytest

from tests.fixes.support import PRELUDE, load_cases
from tests.fixes.typing_along import edits_on_save

# Each has a stage that really raises, and at which a `.detach()` would silence the error and spoil the next lines.
TEMPTING = {
    "the critic's loss comes after the actor's update": """\
actor, critic = mlp(), mlp(4, 1)
actor_opt, critic_opt, values = sgd(actor), sgd(critic), []
for episode in range(3):
    state = torch.randn(4)
    dist = Categorical(logits=actor(state))
    values.append(critic(state))
    error = 1 - torch.cat(values).mean()
    actor_opt.zero_grad()
    (-dist.log_prob(dist.sample()) * error).backward(retain_graph=True)
    actor_opt.step()
    critic_opt.zero_grad()
    error.pow(2).backward()
    critic_opt.step()
    values.clear()
""",
    "the step and the clear are not typed yet": """\
policy = mlp()
opt, logps = sgd(policy), []
for episode in range(3):
    dist = Categorical(logits=policy(torch.randn(4)))
    logps.append(dist.log_prob(dist.sample()))
    opt.zero_grad()
    (-torch.stack(logps).sum() - 0.01 * dist.entropy()).backward()
    opt.step()
    logps.clear()
""",
    "the value is computed again at the end of the loop": """\
critic = mlp(4, 1)
opt = sgd(critic)
value = critic(torch.randn(4))
for step in range(3):
    state = torch.randn(4)
    opt.zero_grad()
    (value - critic(state)).pow(2).backward()
    opt.step()
    value = critic(state)
""",
}


@pytest.mark.parametrize("name", TEMPTING)
def test_a_tempting_stage_is_left_alone(name):
    assert list(edits_on_save(PRELUDE + TEMPTING[name], skip=PRELUDE)) == []


@pytest.mark.parametrize("case", [case for case in load_cases() if case.expected != "none"], ids=lambda case: case.name)
def test_no_stage_of_a_mended_case_is_edited(case):
    assert list(edits_on_save(case.mended, skip=PRELUDE)) == []
