"""The installed torch is known by the name of its metadata folder, and its release decides what is reported."""

import pytest

from tests.stacks.support import Folder

START = """
import torch
net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
opt = torch.optim.Adam(net.parameters())
net(torch.ones(2)).sum().backward()
loss = net(torch.ones(2)).sum()
"""


def folder_with(root, monkeypatch, release, ending):
    monkeypatch.setenv("VIRTUAL_ENV", str(root / ".venv"))
    site = ".venv/lib/python3.10/site-packages"
    files = {
        ".venv/pyvenv.cfg": "",
        f"{site}/torch/__init__.py": "raise SystemExit",
        f"{site}/torch-{release}.dist-info/METADATA": "",
        "main.py": START + ending,
    }
    return Folder(root, files)


@pytest.mark.parametrize(("release", "raises"), [("1.13.1+cu117", True), ("2.0.0", False)])
def test_a_step_on_zeros_changes_the_weights(tmp_path, monkeypatch, release, raises):
    folder = folder_with(tmp_path, monkeypatch, release, "opt.zero_grad()\nopt.step()\nloss.backward()\n")
    assert ("main.py: error stale-weights" in folder.problems("main.py")) == raises


@pytest.mark.parametrize(("release", "severity"), [("1.4.0", "warning"), ("1.5.0", "error")])
def test_an_early_step_is_silent_before_versions_were_counted(tmp_path, monkeypatch, release, severity):
    folder = folder_with(tmp_path, monkeypatch, release, "opt.step()\nloss.backward()\n")
    assert f"main.py: {severity} stale-weights" in folder.problems("main.py")


@pytest.mark.parametrize("row", ["absent.state(), 1.0, 0.0", "np.zeros(absent.width + 1), [1.0], [0.0]"])
def test_an_older_numpy_takes_rows_of_unlike_elements(tmp_path, row):
    text = f"""
    import absent, numpy as np, torch
    rows = np.array([[{row}] for _ in range(8)])
    torch.nn.Linear(4, 1)(torch.Tensor(np.vstack(rows[:, 0])))
    """
    assert Folder(tmp_path, {"main.py": text}).problems() == []
