"""The README's ways to install, each with its own environment and no checkout on the path."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, eventually, require

INSTALLERS = {"uv": ("uv", "tool", "install"), "pipx": ("pipx", "install")}


def call(*arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.parametrize("installer", INSTALLERS)
def test_start_runs_as_installed(installer, origin, new_desk, tmp_path, monkeypatch):
    require(os.environ.get("REQUIRE_ALL_TESTS"), "a package index: set REQUIRE_ALL_TESTS=1")
    require(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name in ("UV_TOOL_DIR", "PIPX_HOME", "PIPX_MAN_DIR", "PIPX_COMPLETION_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "tools" / name))
    for name in ("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "bin"))
    package = f"snapshot-aggregator[all] @ git+{ROOT.as_uri()}"
    if origin == "wheel":
        call("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", ".", ROOT)
        package = f"./{next(tmp_path.glob('*.whl')).name}[all]"
    call(*INSTALLERS[installer], "--python", sys.executable, package)

    (new_desk.folder / "ticks.csv").write_text("time,price,size\n2024-03-05T15:00Z,5001.25,1\n")
    new_desk.file.write_text('[[feed]]\nmodule = "chart"\nsource = "ticks.csv"\nsymbol = "ES"\n')
    new_desk.start(command=[shutil.which("aggregator", path=tmp_path / "bin")])
    assert "<html" in new_desk.request("GET", "/").text
    assert eventually(lambda: new_desk.snapshot().topics)["chart"].state.last_price == 5001.25
    assert list((tmp_path / "tools").rglob("aggregator/feeds/vendors/SnapshotExport.cs"))
    new_desk.stop()
