import json

import jsonschema
import pytest

from schemas.generate import files
from tests.support import ROOT

FOLDER = ROOT / "schemas"
NAMES = sorted(path.stem for path in (FOLDER / "examples").glob("*.json"))


def load(name):
    return json.loads((FOLDER / name).read_text("utf-8"))


def test_the_folder_is_what_the_structs_generate():
    stored = {
        path.relative_to(FOLDER).as_posix(): path.read_text("utf-8")
        for path in FOLDER.rglob("*.json")
    }
    assert stored == files(), "run: python schemas/generate.py"


@pytest.mark.parametrize("name", NAMES)
def test_each_example_meets_its_schema_and_a_number_does_not(name):
    schema = load(f"{name}.schema.json")
    jsonschema.validate(load(f"examples/{name}.json"), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(7, schema)
