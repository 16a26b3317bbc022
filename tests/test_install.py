"""What installs, and what runs without the rest."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from aggregator.feeds.vendors.connector import VENDORS
from tests.support import ROOT, Process, free_address, require

WITHOUT_DATABENTO = """
import sys
sys.modules.update(databento_dbn=None, zstandard=None)
from aggregator.cli import main
main()
"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_with_no_extras(origin, tmp_path, monkeypatch):
    require(os.environ.get("REQUIRE_ALL_TESTS"), "a package index: set REQUIRE_ALL_TESTS=1")
    require(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGGREGATOR_UPDATES", free_address())
    call(sys.executable, "-m", "venv", "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        call(scripts / "pip", "wheel", "--no-deps", ROOT)
        (package,) = tmp_path.glob("*.whl")
    call(scripts / "pip", "install", package)
    assert "numpy" not in call(scripts / "pip", "list")

    aggregator = scripts / "aggregator"
    assert "keygen" in call(aggregator, "--help")
    assert "Publisher silent" in call(aggregator, "demo")
    with Process([aggregator, "serve"]) as server:
        server.wait_for("aggregator.ready")
        call(aggregator, "publish", "gex", "-", input='{"symbol": "SPX", "spot": 5321.4}\n')
        assert "- Spot: 5,321.40" in call(aggregator, "snapshot")
        (tmp_path / "thread.json").write_text('[{"role": "user", "content": "Hello"}]')
        assert "- Spot: 5,321.40" in call(aggregator, "prompt", "thread.json")
    assert list((tmp_path / "env").rglob("aggregator/chat/web/page/index.html"))
    missing = subprocess.run([aggregator, "mcp"], capture_output=True, encoding="utf-8", input="")
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)
    assert "`mcp` extra" in missing.stderr


@pytest.mark.parametrize(("python", "is_installed"), [("3.14", True), ("3.15", False)])
def test_databentos_compiled_packages_are_asked_for_only_where_they_exist(python, is_installed):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = map(Requirement, project["optional-dependencies"]["feeds"])
    names = {
        it.name for it in wanted if not it.marker or it.marker.evaluate({"python_version": python})
    }
    assert "numpy" in names
    assert ("databento-dbn" in names, "zstandard" in names) == (is_installed, is_installed)


def test_other_vendors_and_tables_need_none_of_databentos_packages(tmp_path):
    others = [it.connector.partition(":")[0] for name, it in VENDORS.items() if name != "databento"]
    imports = "".join(f"import {module}\n" for module in others)
    script = WITHOUT_DATABENTO.replace("main()", f"{imports}main()")
    (bars := tmp_path / "bars.csv").write_text("time,price,size\n2024-03-05T15:00Z,5001.25,1\n")
    arguments = ("publish", "chart", bars, "--symbol", "ES", "--dry-run")
    assert '"last_price":5001.25' in call(sys.executable, "-c", script, *arguments)


@pytest.mark.parametrize(
    "arguments", ["serve --config desk.toml", "publish chart trades.dbn --dry-run"]
)
def test_a_databento_user_is_told_which_python_it_needs(arguments, tmp_path):
    feed = '[[feed]]\ntype = "databento"\nsymbols = "ESH4"\naddress = "127.0.0.1:1"\n'
    (tmp_path / "desk.toml").write_text(feed)
    (tmp_path / "trades.dbn").write_bytes(b"DBN\x03" + bytes(100))
    command = [sys.executable, "-c", WITHOUT_DATABENTO, *arguments.split()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Python 3.14 or older" in done.stderr
