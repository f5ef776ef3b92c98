import re
from pathlib import Path

import pytest

from gradpath import catalogue
from gradpath.results import Finding, GradpathError, Severity, Span
from gradpath.workspace import apply_settings
from gradpath.workspace.settings import KEYS

MANUAL = Path(__file__).parents[2] / "docs" / "settings.md"


def test_the_manuals_example_sets_every_key(make, root):
    example = re.search(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    assert all(key in example for key in KEYS)
    settings = make("lib/a.py", "stubs/a.py", "scripts/train_a.py", files={"pyproject.toml": example}).settings(root)
    assert settings.rules == set(catalogue.RULES) - {"needless-graph"}
    assert settings.severity == {"graph-leak": Severity.ERROR}
    assert settings.excludes(root / "third_party/a.py")
    assert "freed-graph" in settings.rules_for(root / "a.py") - settings.rules_for(root / "tests/unit/a.py")
    assert (settings.source_roots, settings.entry_points) == ((root / "lib",), (root / "scripts/train_a.py",))
    assert settings.arguments == {root / "scripts/train_a.py": (("--config", "configs/sac.yaml"),)}
    assert (settings.environment, settings.stubs) == (root / ".venv", (root / "stubs",))
    assert (settings.safe_fixes, settings.no_fixes) == ({"attached-target"}, {"stale-gradients"})


def test_the_nearest_file_with_settings_wins(make, root):
    table = "[tool.gradpath]\nignore = []"
    files = {"gradpath.toml": "", "pyproject.toml": table, "a/pyproject.toml": "[tool.ruff", "b/pyproject.toml": table}
    workspace = make(files=files)
    assert workspace.settings(root / "a/x/y.py").file == root / "gradpath.toml"
    assert workspace.settings(root / "b/y.py").file == root / "b/pyproject.toml"
    (root / "gradpath.toml").unlink()
    workspace.refresh(root / "gradpath.toml")
    assert workspace.settings(root / "y.py").file == root / "pyproject.toml"


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        ('select = ["crash"]\nignore = ["no-graph"]', {}, set(catalogue.CRASH_RULES) - {"no-graph"}),
        ('select = ["graph-leak", "info"]\nignore = ["silent", "info"]', {}, {"graph-leak"}),
        ('select = ["crash"]\nignore = ["graph-leak"]', {"select": ["graph-leak"]}, {"graph-leak"}),
        ('select = ["info"]', {"select": None, "ignore": ["needless-retain-graph"]}, {"needless-graph"}),
    ],
)
def test_selection(make, root, text, overrides, expected):
    workspace = make(files={"gradpath.toml": text}, overrides=overrides)
    assert workspace.settings(root).rules == expected | {"not-analysed"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("per_file_ignores = {}", "unknown key `per_file_ignores`. Did you mean `per-file-ignores`?"),
        ('ignore = ["freed-grpah"]', "`ignore` names an unknown rule, `freed-grpah`. Did you mean `freed-graph`?"),
        ('select = "crash"', '`select` must be a list of strings, such as ["crash"].'),
        ('severity = ["error"]', "`severity` must be a table."),
        ('severity = {graph-leak = "warn"}', "not `warn`. Did you mean `warning`?"),
        ('severity = {graph-leak = "off"}', "list it in `ignore`"),
        ('per-file-ignores = {"a.py" = ["silnt"]}', "`per-file-ignores.a.py` names an unknown rule"),
        ('entry-points = ["trian.py"]', "no such file. Did you mean `train.py`?"),
        ('source-roots = ["train.py"]', "`source-roots` names `train.py`, but there is no such folder."),
        ('exclude = ["!"]', "invalid pattern"),
        ("environment = 3", "`environment` must be a path"),
        ("select = [", "invalid TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(make, root, text, message):
    workspace = make("train.py", "a.py", files={"pyproject.toml": f"[tool.gradpath]\n{text}"})
    with pytest.raises(GradpathError) as raised:
        workspace.discover([root])
    assert str(raised.value).startswith(f"{root / 'pyproject.toml'}: ")
    assert message in str(raised.value)
    assert workspace.resolve("a", root / "train.py").file == root / "a.py"


def test_a_misspelt_table_is_a_mistake(make, root):
    with pytest.raises(GradpathError, match=r"Did you mean `\[tool.gradpath\]`"):
        make(files={"pyproject.toml": "[gradpath]\nselect = []"}).settings(root)


def test_wrong_overrides_leave_the_old_ones(make, root):
    workspace = make(overrides={"ignore": ["all"]})
    with pytest.raises(GradpathError, match="Did you mean `select`"):
        workspace.set_overrides({"selct": []})
    assert not workspace.settings(root).rules
    workspace.set_overrides({})
    assert workspace.settings(root).rules == set(catalogue.RULES)


@pytest.fixture
def shown(make, root):
    """What is left of a `freed-graph` finding on lines 1 and 2 of a.py that raises on line 1 of b.py."""

    def shown(a, b="backward()", checked=("a.py", "b.py"), **overrides):
        workspace = make(files={"a.py": a, "b.py": b}, overrides=overrides)
        location, raises_at = Span(root / "a.py", 1, 1, 2, 2), Span(root / "b.py", 1, 1, 1, 2)
        finding = Finding("freed-graph", Severity.ERROR, "Freed.", location, raises_at=raises_at)
        found = apply_settings(workspace, [finding, finding], [root / name for name in checked])
        return [f"{f.location.line} {f.severity.value} {f.rule}: {f.message}" for f in found]

    return shown


FREED = "1 error freed-graph: Freed."


@pytest.mark.parametrize(
    "text",
    [
        "f(  # gradpath: ignore[freed-graph]\n)",
        "f(\r\n)  #gradpath:ignore [ freed-graph, ] because",
        "f('é🚀',  # type: ignore  # gradpath: ignore[crash]\n)",
    ],
)
def test_a_comment_on_any_line_of_the_location_ignores(shown, text):
    assert shown(text) == []


def test_a_comment_on_the_line_that_raises_ignores(shown):
    comment = "backward()  # gradpath: ignore[freed-graph]"
    assert shown("f(\n)", comment) == shown("f(\n)", comment, checked=["a.py"]) == []
    assert shown("f(\n)", comment, checked=["b.py"]) == []


def test_a_string_is_not_a_comment(shown):
    assert shown("f('''\n# gradpath: ignore[freed-graph]''')") == [FREED]


def test_only_findings_that_touch_the_files_are_shown(shown):
    assert shown("f(\n)", checked=["b.py"]) == [FREED]
    assert shown("f(\n)", checked=[]) == []


@pytest.mark.parametrize(
    ("comment", "overrides", "message"),
    [
        ("ignore[no-graph]", {}, "There is no `no-graph` finding on this line to ignore."),
        ("ignore[no-graph]", {"ignore": ["no-graph"]}, None),
        ("ignore[no-graph]", {"per-file-ignores": {"a.py": ["no-graph"]}}, None),
        ("ignore[no-graph]", {"ignore": ["unused-ignore"]}, None),
        ("ignore[no-graph, unused-ignore]", {}, None),
        ("ignore[no_grph]", {}, "There is no rule `no_grph`. Did you mean `no-graph`?"),
        ("ignore", {}, "This comment ignores nothing. Name the rule inside both brackets: `# gradpath: ignore[rule]`."),
    ],
)
def test_unused_ignores(shown, comment, overrides, message):
    unused = [f"3 warning unused-ignore: {message}"] if message else []
    assert shown(f"f(\n)\ng()  # gradpath: {comment}", **overrides) == [FREED, *unused]


def test_settings_filter_and_change_severity(shown):
    assert shown("f(\n)", severity={"freed-graph": "info", "crash": "warning"}) == ["1 info freed-graph: Freed."]
    assert shown("f(\n)", **{"per-file-ignores": {"a.*": ["crash"]}}) == []


def test_unread_code_is_reported_and_excuses_unused_ignores(shown):
    found = shown("f(\n)\ng()  # gradpath: ignore[no-graph]\nh.", "print 'a'", ignore=["freed-graph"])
    assert [line.partition(":")[0] for line in found] == ["4 info not-analysed", "1 warning not-analysed"]
