import platformdirs
import pytest

from aggregator.data_folder import data_folder
from aggregator.desk.indicator import Indicator, indicator, install, source
from aggregator.errors import AggregatorError

GENERATED = b"""
#region NinjaScript generated code. Neither change nor remove.

namespace NinjaTrader.NinjaScript.Indicators
{
\tpublic partial class Indicator : NinjaTrader.Gui.NinjaScript.IndicatorRenderBase { }
}

#endregion
"""


@pytest.fixture(autouse=True)
def documents(tmp_path, monkeypatch):
    (folder := tmp_path / "OneDrive" / "Dokumente").mkdir(parents=True)
    monkeypatch.setattr(platformdirs, "user_documents_dir", lambda: str(folder))
    return folder


@pytest.fixture
def file(documents):
    (folder := documents / "NinjaTrader 8/bin/Custom/Indicators").mkdir(parents=True)
    return folder / "SnapshotExport.cs"


def kept():
    return {it.read_bytes() for it in data_folder().rglob("*.cs")}


def test_ninjatraders_folders_are_never_made(documents):
    assert (indicator().state, install().state) == ("no_ninjatrader", "no_ninjatrader")
    assert not list(documents.iterdir())


def test_it_is_installed_and_nothing_else_is_left(file):
    assert indicator() == Indicator(str(file.parent), "missing")
    assert install() == Indicator(str(file.parent), "current")
    assert list(file.parent.iterdir()) == [file]
    assert b"public class SnapshotExport : Indicator" in file.read_bytes()
    assert not kept()


def test_the_copy_that_ninjatrader_compiled_is_current_and_is_left_alone(file):
    compiled = b"\xef\xbb\xbf" + b"\r\n".join((source() + GENERATED).splitlines())
    file.write_bytes(compiled)
    assert (indicator().state, install().state) == ("current", "current")
    assert file.read_bytes() == compiled


def test_every_copy_that_is_replaced_is_kept(file):
    edits = [
        source().replace(b"KeptDays = 6", b"KeptDays = 9") + GENERATED,
        source() + GENERATED + b"// mine",
        "// mine".encode("utf-16"),
        b"",
    ]
    for edited in edits:
        file.write_bytes(edited)
        assert (indicator().state, install().state) == ("outdated", "current")
    assert kept() == set(edits)
    assert list(file.parent.iterdir()) == [file]


def test_a_copy_in_a_subfolder_is_replaced_where_it_is(file):
    (moved := file.parent / "Mine" / file.name).parent.mkdir()
    moved.write_bytes(b"// old")
    assert install() == Indicator(str(moved.parent), "current")
    assert list(file.parent.rglob("*.*")) == [moved]


def test_a_copy_that_cannot_be_kept_is_not_replaced(file):
    file.write_bytes(b"// mine")
    (data_folder() / "replaced-indicators").touch()
    with pytest.raises(AggregatorError, match="copy the file there yourself"):
        install()
    assert file.read_bytes() == b"// mine"
