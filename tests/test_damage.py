"""Each byte of the engine's models is changed in turn, under a right checksum.

The result must load and work, or raise ValueError. `tests/fuzz` does the same at random.
"""

import contextlib
import copy
import zlib

import numpy as np
import pandas as pd
import pytest
import weald
from weald.inspection import partial_dependence, shap_values

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = np.arange(40)
X = pd.DataFrame({"x": np.where(ROWS % 9, ROWS * 7 % 11, np.nan), "level": [*"abcd"] * 10})
X, Y = X.to_numpy(), (ROWS % 4 < 2) * 3.0 + ROWS * 7 % 11 / 4


def variants(engine):
    data = engine.__reduce__()[1][0]
    for at in range(25 + data[24], len(data)):
        for byte in {data[at] ^ 1, data[at] ^ 4, 0x7F} - {data[at]}:
            body = data[24:at] + bytes([byte]) + data[at + 1 :]
            with contextlib.suppress(ValueError):
                yield type(engine)(
                    data[:12] + zlib.crc32(body).to_bytes(4, "little") + data[16:24] + body
                )


def explain(model):
    shap_values(model, X)
    partial_dependence(model, X, 1)


def go_on(model):
    more = {"n_draws": 4} if hasattr(model, "n_draws") else {"n_estimators": 3}
    model.set_params(warm_start=True, **more).fit(X, Y).predict(X)


@pytest.mark.parametrize(
    ("model", "part", "uses"),
    [
        (weald.RandomForestRegressor(2, max_depth=2), "_model", [explain, go_on, weald.to_onnx]),
        (
            weald.GradientBoostingRegressor(n_estimators=1, max_depth=2),
            "_model",
            [go_on, lambda m: m.feature_importances_, lambda m: m.apply(X)],
        ),
        (
            weald.DecisionTreeRegressor(max_depth=2),
            "_model",
            [weald.tree.export_text, lambda m: m.prune(X, Y)],
        ),
        (
            weald.BARTRegressor(2, n_burn=30, n_draws=2, n_chains=1, sparsity_prior=True),
            "_model",
            [explain, go_on, lambda m: m.predict_interval(X)],
        ),
        (
            weald.RandomForestRegressor(1, max_depth=1, quantiles=True),
            "_leaf_rows",
            [lambda m: m.predict_quantiles(X, 0.5)],
        ),
    ],
)
def test_a_changed_model_works_or_is_a_value_error(model, part, uses):
    model.set_params(random_state=0, n_jobs=1).fit(X, Y)
    loaded = 0
    for engine in variants(getattr(model, part)):
        loaded += 1
        for use in [lambda m: m.predict(X[:1]), lambda m: m.predict(X), *uses]:
            changed = copy.copy(model)
            setattr(changed, part, engine)
            # Python's own errors are safe. One that wraps a panic is a RuntimeError.
            with contextlib.suppress(ValueError, LookupError, MemoryError):
                use(changed)
    assert loaded > 50
