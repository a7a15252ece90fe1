"""Saves a small model of each estimator, with its answers, in a new folder for this format."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import weald
from sklearn.base import is_classifier

METHODS = ["predict", "predict_proba", "decision_function", "predict_interval", "apply"]
NO_INTERVALS = ("predict_interval", weald.LogisticRegressionCV)


def table():
    """Made by arithmetic, which no library's release can change. Never edit it."""
    row = np.arange(60)
    X = pd.DataFrame(
        {
            "size": np.where(row % 9 == 0, np.nan, row * 37 % 61 / 8),
            "colour": [[None, "red", "grün", "blue"][i] for i in row * 7 % 11 % 4],
            "grade": pd.Categorical.from_codes(row % 3, ["low", "mid", "high"], ordered=True),
            "day": np.datetime64("2024-01-01") + (row * 13 % 17).astype("m8[D]"),
            "flag": row % 5 < 2,
        }
    )
    y = X["size"].fillna(2) + 3 * (X.colour == "red") + row % 3 + row * 13 % 17 / 8 + row % 7 / 4
    return X, y.to_numpy(float)


def three_classes(y):
    return np.array(["a", "b", "c"])[np.digitize(y + np.arange(60) % 4 * 2, [8, 11])]


def answers(model):
    """Every kind of answer that the model has, and its fitted attributes."""
    (X, y), found = table(), {}
    some = X[:8]
    for name in METHODS:
        if hasattr(model, name) and (name, type(model)) != NO_INTERVALS:
            found[name] = getattr(model, name)(some)
    if getattr(model, "quantiles", False):
        found["predict_quantiles"] = model.predict_quantiles(some, [0.25, 0.5])
    if hasattr(model, "feature_importances_"):
        found["feature_importances_"] = model.feature_importances_
        if not isinstance(model, weald.AdaBoostRegressor):
            found["shap_values"] = weald.inspection.shap_values(model, X[:2]).values
    if hasattr(model, "estimators_samples_"):
        found["estimators_samples_"] = model.estimators_samples_[-1]
    if hasattr(model, "estimators_features_"):
        found["estimators_features_"] = model.estimators_features_[-1]
    if getattr(model, "oob_score", False):
        y = three_classes(y) if is_classifier(model) else y
        found["scores"] = weald.inspection.oob_permutation_importance(model, X, y).scores
    if getattr(model, "penalty", "") is None:
        found["std_errors"] = model.summary().columns["std_error"]
    for name, value in vars(model).items():
        if name[0] != "_" and name[-1] == "_" and isinstance(value, np.ndarray | int | float):
            found[name] = value
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def models():
    bart = {"n_estimators": 3, "n_burn": 20, "n_draws": 8, "n_chains": 2}
    few = {"n_estimators": 3, "max_depth": 2}
    for family, params in {
        "DecisionTree": {"max_depth": 3},
        "ExtraTree": {"max_depth": 2},
        "RandomForest": few,
        "ExtraTrees": few,
        "Bagging": {"n_estimators": 2, "max_features": 0.6},
        "AdaBoost": {"n_estimators": 3},
        "GradientBoosting": few,
        "HistGradientBoosting": {"max_iter": 2, "min_samples_leaf": 12},
        "BART": bart,
    }.items():
        for task in ("Classifier", "Regressor"):
            yield family + task, getattr(weald, family + task)(**params)
    yield "LogisticRegression", weald.LogisticRegression(penalty=None, missing="indicator")
    yield "LogisticRegressionCV", weald.LogisticRegressionCV(Cs=2, cv=2, missing="indicator")
    forest = {"n_estimators": 12, "max_depth": 2, "quantiles": True, "oob_score": True}
    yield "quantile-forest", weald.RandomForestRegressor(**forest)
    boosting = {"loss": "quantile", "quantile": [0.8, 0.2], "max_iter": 2, "min_samples_leaf": 12}
    yield "boosted-quantiles", weald.HistGradientBoostingRegressor(**boosting)
    bags = {"n_estimators": 12, "max_depth": 1, "oob_score": True}
    yield "weighted", weald.RandomForestRegressor(**bags, max_samples=40)
    yield "grouped", weald.RandomForestClassifier(**bags)
    yield "balanced", weald.RandomForestClassifier(**bags, bootstrap="balanced")
    yield "balanced-grouped", weald.RandomForestClassifier(**bags, bootstrap="balanced")
    yield "pasting", weald.BaggingClassifier(n_estimators=2, max_samples=9, bootstrap=False)
    yield "poisson", weald.HistGradientBoostingRegressor(loss="poisson", max_iter=2)
    yield "two-classes", weald.HistGradientBoostingClassifier(max_iter=2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    version = int.from_bytes(weald._core.seal([])[8:12], "little")
    folder, (X, y), expected = Path(__file__).with_name(f"format-{version}"), table(), {}
    folder.mkdir()
    for name, model in models():
        labels = three_classes(y)
        labels = (
            np.arange(60) * 23 % 61 < 6 * y - 8
            if name in ("two-classes", "LogisticRegression")
            else labels
        )
        extra = {"groups": np.arange(60) // 3} if "grouped" in name else {}
        extra |= {"sample_weight": np.arange(60) % 4} if name == "weighted" else {}
        model.set_params(random_state=0).fit(X, labels if is_classifier(model) else y, **extra)
        if hasattr(model, "calibrate_intervals") and name != "quantile-forest":
            model.calibrate_intervals(X.assign(size=X["size"] + 0.1), y)
        weald.save(model, folder / f"{name}.weald")
        expected[name] = answers(model)
        if name == "quantile-forest":
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
