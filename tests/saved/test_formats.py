"""Every version must open the models of every earlier format, and give their answers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import weald
from make import answers
from numpy.testing import assert_allclose, assert_array_equal

HERE = Path(__file__).parent
FILES = sorted([*HERE.glob("format-*/*.weald"), *HERE.glob("format-*/*.pickle")])


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_a_saved_model_gives_the_answers_that_it_gave(file):
    model = weald.load(file) if file.suffix == ".weald" else pickle.loads(file.read_bytes())
    found = answers(model)
    for name, expected in json.loads(file.with_name("answers.json").read_text())[file.stem].items():
        if np.asarray(expected).dtype.kind == "f":
            # Intervals solve equations when first asked for, whose last digits vary by processor.
            share = 1e-6 if name == "predict_interval" else 1e-9
            assert_allclose(found[name], expected, rtol=share, atol=1e-12, err_msg=name)
        else:
            assert_array_equal(found[name], expected, err_msg=name)


def test_the_current_format_has_a_model_of_every_estimator():
    version = int.from_bytes(weald._core.seal([])[8:12], "little")
    saved = {file.stem for file in HERE.glob(f"format-{version}/*.weald")}
    assert saved >= {name for name in weald.__all__ if name[0].isupper()}
