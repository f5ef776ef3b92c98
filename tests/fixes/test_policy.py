"""When a fix is safe, which files it may touch, and what settings and faults do to it."""

from dataclasses import replace

import pytest

from gradpath.analysis.fixing import listing, search
from gradpath.fixes.case import Candidate
from gradpath.results import Applicability, Cancelled, Edit, Severity
from gradpath.rules import RULES
from gradpath.syntax import apply_edits
from tests.fixes.support import PRELUDE, fix_all, offers
from tests.support import oracle
from tests.support.analyse import analyse, open_project
from tests.support.programs import write

AGENT = """\
import torch
def collect(policy, state):
    dist = torch.distributions.Categorical(logits=policy(state))
    action = dist.sample()
    return action, dist.log_prob(action)
"""
TRAIN = f"""{PRELUDE}\
from agent import collect
policy = mlp()
opt = sgd(policy)
state = torch.randn(3, 4)
action, old = collect(policy, state)
for epoch in range(3):
    ratio = (Categorical(logits=policy(state)).log_prob(action) - old).exp()
    opt.zero_grad()
    ratio.mean().backward(retain_graph=True)
    opt.step()
"""
REINFORCE = f"""{PRELUDE}\
from agent import collect
policy = mlp()
opt = sgd(policy)
for _ in range(2):
    opt.zero_grad()
    collect(policy, torch.randn(4))[1].backward()
    opt.step()
"""
PPO = {"main.py": TRAIN, "agent.py": AGENT}


def safe_titles(files):
    return [fix.title for _, fixes in offers(files) for fix, _ in fixes if fix.applicability is Applicability.SAFE]


def test_one_fix_edits_two_files():
    fixed, applied = fix_all(PPO, unsafe=False)
    assert len(applied) == 1
    assert "dist.log_prob(action).detach()" in fixed["agent.py"]
    assert "retain_graph" not in fixed["main.py"]
    assert not oracle.run(fixed, fork=False).error


def test_a_fix_respects_another_script_that_trains_through_the_value():
    fixed, applied = fix_all(PPO | {"reinforce.py": REINFORCE}, unsafe=True)
    assert applied
    assert fixed["agent.py"] == AGENT
    assert not oracle.run(fixed, fork=False).error


def test_a_caller_that_was_not_followed_keeps_the_fix_out_of_the_shared_function():
    files = PPO | {"agent.py": f"{AGENT}def score(policy, state):\n    return -collect(policy, state)[1]\n"}
    fixed, applied = fix_all(files, unsafe=False)
    assert applied
    assert fixed["agent.py"] == files["agent.py"]


def test_a_flag_stays_for_a_backward_that_no_run_reached():
    fixed, applied = fix_all(PPO | {"main.py": f"{TRAIN}    if False:\n        ratio.sum().backward()\n"}, unsafe=False)
    assert applied
    assert "retain_graph=True" in fixed["main.py"]


def test_nothing_is_safe_once_the_value_has_escaped():
    files = PPO | {"main.py": TRAIN.replace("for epoch", "import plugin\nplugin.consume(old)\nfor epoch")}
    assert offers(files)[0][1]
    assert safe_titles(files) == []


def test_only_the_given_files_are_edited(tmp_path):
    write(tmp_path, PPO)
    fixed = open_project(tmp_path).fix_all([tmp_path / "main.py"])
    assert list(fixed.after) == [tmp_path / "main.py"]
    assert analyse(PPO | {"main.py": fixed.after[tmp_path / "main.py"]}).problems == []


def test_a_file_with_a_syntax_error_is_left_alone():
    text = "import torch\nw = torch.ones(1, requires_grad=True)\nw.numpy()\n"
    assert fix_all(text, unsafe=False)[1]
    assert fix_all(f"{text}def broken(:\n", unsafe=True)[1] == ()


def test_a_warning_has_no_safe_fix():
    text = "import torch\nw = torch.ones(1, requires_grad=True)\ndef show():\n    w.numpy()\n"
    text += "import argparse\np = argparse.ArgumentParser()\np.add_argument('--show', action='store_true')\n"
    text += "if p.parse_args().show:\n    show()\n"
    [(finding, fixes)] = offers(text)
    assert finding.severity.value == "warning"
    assert [fix.applicability for fix, _ in fixes] == [Applicability.UNSAFE]


WRITTEN_LEAF = "import torch\nw = torch.nn.Parameter(torch.ones(2))\nw -= 1\n"


@pytest.mark.parametrize(
    ("setting", "on_save", "on_request"),
    [("", 0, 1), ('safe-fixes = ["leaf-mutated"]', 1, 1), ('no-fixes = ["crash"]', 0, 0)],
)
def test_settings_trust_a_rule_or_turn_its_fixes_off(setting, on_save, on_request):
    files = {"main.py": WRITTEN_LEAF, "gradpath.toml": setting}
    assert [len(fix_all(files, unsafe=unsafe)[1]) for unsafe in (False, True)] == [on_save, on_request]


def use_builders(monkeypatch, rule, *builders):
    monkeypatch.setitem(RULES, rule, replace(RULES[rule], fixes=lambda: builders))


def test_a_faulty_builder_costs_only_its_own_fixes(monkeypatch):
    def raising(case):
        raise KeyError

    def misbehaving(case):
        yield Candidate("Raises", lambda: 1 / 0, "a")
        yield Candidate("Does not parse", lambda: [Edit(case.finding.location, "(")], "b")
        yield Candidate("Changes nothing that matters", lambda: [Edit(case.finding.location, "w -= 2")], "c")

    use_builders(monkeypatch, "leaf-mutated", raising, misbehaving, *RULES["leaf-mutated"].fixes())
    [(_, fixes)] = offers(WRITTEN_LEAF)
    assert [fix.title for fix, _ in fixes] == ["Run `w -= 1` under `torch.no_grad()`"]


def test_a_candidate_that_kills_a_term_is_refused_although_the_network_still_learns(monkeypatch):
    text = f"""{PRELUDE}\
policy = mlp()
opt = sgd(policy)
for _ in range(2):
    dist = Categorical(logits=policy(torch.randn(4)))
    action = dist.sample()
    logp = dist.log_prob(action)
    action += 1
    opt.zero_grad()
    (-logp * 2 - 0.01 * dist.entropy()).backward()
    opt.step()
"""

    def harmful(case):
        yield Candidate("Detach", lambda: [Edit(case.evidence.node.site.span, "dist.log_prob(action).detach()")], "a")

    assert analyse(text.replace("log_prob(action)", "log_prob(action).detach()")).errors == []
    use_builders(monkeypatch, "saved-tensor-mutated", harmful)
    assert [fixes for _, fixes in offers(text)] == [[]]


def test_the_number_of_trials_is_bounded(monkeypatch):
    analysed = []

    def endless(case):
        for number in range(200):
            yield Candidate("", lambda number=number: [Edit(case.finding.location, f"w -= {number}.5")], str(number))

    use_builders(monkeypatch, "leaf-mutated", endless)
    monkeypatch.setattr(search.Trial, "is_readable", lambda trial: analysed.append(trial))
    offers(WRITTEN_LEAF)
    assert len(analysed) == search.MAX_TRIALS


def test_a_search_can_be_cancelled(tmp_path):
    write(tmp_path, PPO)
    project = open_project(tmp_path)
    finding = project.check([tmp_path / "main.py"]).report.findings[0]
    with pytest.raises(Cancelled):
        project.fixes(finding, cancelled=lambda: True)


def test_a_finding_from_older_text_has_no_fix(tmp_path):
    write(tmp_path, {"main.py": WRITTEN_LEAF})
    project, path = open_project(tmp_path), tmp_path / "main.py"
    [finding] = project.check([path]).report.findings
    project.workspace.set_text(path, "import torch\n")
    assert project.fixes(finding) == []
    assert project.ignore(finding) is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("w -= 1", "w -= 1  # gradpath: ignore[leaf-mutated]"),
        ("w -= 1  # by hand ", "w -= 1  # by hand  # gradpath: ignore[leaf-mutated]"),
        ("w -= \\\n  1", "w -= \\\n  1  # gradpath: ignore[leaf-mutated]"),
        ("w -= len('''\n''')", "w -= len('''\n''')  # gradpath: ignore[leaf-mutated]"),
        ("w -= 1  # gradpath: ignore[unused-ignore]", "w -= 1  # gradpath: ignore[unused-ignore, leaf-mutated]"),
    ],
)
def test_an_ignore_comment_goes_where_it_works(tmp_path, line, expected):
    text = WRITTEN_LEAF.replace("w -= 1", line)
    write(tmp_path, {"main.py": text})
    project = open_project(tmp_path)
    [finding] = project.check([tmp_path / "main.py"]).report.findings
    ignored = apply_edits(text, project.ignore(finding).edits)
    assert ignored == WRITTEN_LEAF.replace("w -= 1", expected)
    assert analyse(ignored).problems == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("x = 1  # gradpath: ignore[no-graph]", "x = 1"),
        ("x = 1  # gradpath: ignore[no-graph]  # noqa", "x = 1  # noqa"),
        ("x = 1  # gradpath: ignore[no-graph] on purpose", "x = 1  # on purpose"),
        ("w -= 2  # gradpath: ignore[no-graph, leaf-mutated]", "w -= 2  # gradpath: ignore[leaf-mutated]"),
    ],
)
def test_an_unused_ignore_is_removed_but_not_on_save(line, expected):
    text = WRITTEN_LEAF.replace("w -= 1", line)
    assert fix_all(text, unsafe=True)[0]["main.py"] == WRITTEN_LEAF.replace("w -= 1", expected)
    assert fix_all(text, unsafe=False)[1] == ()


@pytest.mark.parametrize(("optimizer", "merges"), [("sgd(head)", True), ("plugin.optimizer(head)", False)])
def test_no_statement_moves_past_code_that_cannot_be_seen(optimizer, merges):
    text = f"""{PRELUDE}\
import plugin
body, head = mlp(4, 4), mlp()
first, second = sgd(body), {optimizer}
for _ in range(2):
    hidden = body(torch.randn(4))
    own, other = hidden.pow(2).sum(), head(hidden).sum()
    first.zero_grad()
    own.backward()
    second.zero_grad()
    other.backward()
    first.step()
    second.step()
"""
    titles = [fix.title for _, fixes in offers(text) for fix, _ in fixes]
    assert any("backward once" in title for title in titles) == merges


def listed(tmp_path, files):
    write(tmp_path, files)
    project = open_project(tmp_path)
    report = project.check(sorted(tmp_path.rglob("*.py"))).report
    titles = [fixes and [fix.title for fix in fixes] for fixes in project.listed_fixes(report)]
    return project, report, titles


def test_a_long_report_lists_each_best_fix_from_one_trial(tmp_path, monkeypatch):
    text = "import torch\n" + "".join(f"{name} = torch.nn.Parameter(torch.ones(2))\n{name} -= 1\n" for name in "uvw")
    monkeypatch.setattr(listing, "SMALL", 0)
    trials, is_readable = [], search.Trial.is_readable
    monkeypatch.setattr(search.Trial, "is_readable", lambda trial: trials.append(trial) or is_readable(trial))
    project, report, titles = listed(tmp_path, {"main.py": text})
    assert (len(titles), len(trials)) == (3, 1)
    assert titles == [[project.fixes(finding)[0].title] for finding in report.findings]


def test_a_long_report_says_which_findings_it_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SMALL", 0)
    monkeypatch.setitem(listing._AT_LEAST, Severity.ERROR, 0)
    _, _, titles = listed(tmp_path, {"a.py": WRITTEN_LEAF, "b.py": WRITTEN_LEAF})
    assert titles == [["Run `w -= 1` under `torch.no_grad()`"], None]


def test_no_fix_calls_a_method_on_what_another_pass_makes_a_number():
    text = f"""{PRELUDE}\
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
net = mlp().to(device)
for _ in range(5):
    action = net(torch.randn(4).to(device)).argmax() if random.random() > 0.5 else random.randrange(2)
    print(np.array(action))
"""
    [(_, fixes)] = offers(text)
    assert not [fix.title for fix, fixed in fixes if "action.cpu()" in fixed["main.py"]]


def test_no_fix_moves_the_tensor_that_a_statement_writes_into():
    text = f"""{PRELUDE}\
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
total = torch.zeros(2, 2)
total.view(-1).index_add_(0, torch.arange(4).to(device), torch.ones(4).to(device))
"""
    [(_, fixes)] = offers(text)
    assert not [fix.title for fix, fixed in fixes if ").to(device).index_add_" in fixed["main.py"]]
