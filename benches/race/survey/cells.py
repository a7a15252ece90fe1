"""What the survey races. Rounds and trees are few where a table is large, to keep it short."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..contenders import RACES, build
from ..workloads import Workload

Contenders = dict[str, Callable[[Workload], Any]]


def like_forest(stem: str, **modules: str) -> Contenders:
    modules = {"scikit-learn": "sklearn.ensemble", **modules, "weald": "weald"}
    return {name: partial(build, module, stem, n_jobs=-1) for name, module in modules.items()}


MODELS = {
    "boosting": RACES["boosting"].contenders,
    "forest": RACES["forest"].contenders,
    "extra-trees": like_forest("ExtraTrees", intelex="sklearnex.ensemble"),
    "bagging": like_forest("Bagging"),
    "tree": RACES["tree"].contenders,
    "adaboost": RACES["adaboost"].contenders,
    "classic": RACES["classic-boosting"].contenders,
}


@dataclass
class Cell:
    table: str
    #: For `boosting`. Other models have `n_estimators` among their settings.
    rounds: int = 100
    settings: dict[str, Any] = field(default_factory=dict)
    #: Keys of `measures.MEASURES`.
    measures: str = "fit predict"
    weighted: bool = False
    #: All of the model's, if empty.
    peers: str = ""


def cell(table: str, measures: str = "fit predict", /, rounds: int = 100, **settings: Any) -> Cell:
    return Cell(table, rounds, settings, measures)


BATCHES = "1-row 10-rows 1000-rows"
USES = f"fit predict {BATCHES} save load"
OWN_LEVELS = "lightgbm lightgbm-quantized catboost"
#: Of the 26 columns of hotels.
SIGNS = [-1, 0, 0, 1, 1] + [0] * 20 + [1]
GROUPS = [list(range(13)), list(range(13, 26))]

CELLS = {
    "boosting/200-rows": cell("salaries"),
    "boosting/200-rows-wide": cell("speech", rounds=20),
    "boosting/10m-rows-3-columns": cell("ten-million", rounds=5),
    "boosting/5000-columns": cell("normals-5000", rounds=2),
    "boosting/flags-wide": cell("grants", rounds=30),
    "boosting/flags-long": cell("fertility", rounds=30),
    "boosting/small-integers": cell("deliveries"),
    "boosting/heavy-tails": cell("checks"),
    "boosting/30%-missing": cell("parties"),
    "boosting/1%-positive": cell("sluggers"),
    "boosting/100-classes": cell("raters", rounds=3),
    "boosting/9000-levels": Cell("ratings-text", 30, peers=OWN_LEVELS),
    "boosting/3000-levels": Cell("lectures-text", 30, peers=OWN_LEVELS),
    "boosting/text-frame": Cell("hotels-text", measures=USES, peers=OWN_LEVELS),
    "boosting/one-hot": cell("lectures-one-hot", rounds=30),
    "boosting/tf-idf": cell("tweets", f"fit predict {BATCHES}", rounds=20),
    "boosting/float32": cell("votes", f"{USES} staged"),
    "boosting/float64": cell("votes-float64", rounds=30),
    "boosting/fortran": cell("votes-fortran", rounds=30),
    "boosting/pandas": cell("votes-pandas", f"fit predict {BATCHES}", rounds=30),
    "boosting/polars": cell("votes-polars", f"fit predict {BATCHES}", rounds=30),
    "boosting/weights": Cell("mothers", 50, measures="fit", weighted=True),
    "boosting/deep": cell("murders", USES, rounds=15, max_leaf_nodes=1024, min_samples_leaf=2),
    "boosting/stumps": cell("mothers", rounds=200, max_leaf_nodes=2),
    "boosting/2000-rounds": cell("salaries", USES, rounds=2000),
    "boosting/loss-absolute": cell("hotels", "fit", rounds=50, loss="absolute_error"),
    "boosting/loss-quantile": cell("hotels", "fit", rounds=50, loss="quantile", quantile=0.9),
    "boosting/loss-poisson": cell("hotels", "fit", rounds=50, loss="poisson"),
    "boosting/loss-gamma": cell("hotels", "fit", rounds=50, loss="gamma"),
    "boosting/loss-tweedie": cell("murders", "fit", rounds=50, loss="tweedie"),
    "boosting/monotonic": cell("hotels", "fit", rounds=50, monotonic_cst=SIGNS),
    "boosting/interactions": cell("hotels", "fit", rounds=50, interaction_cst=GROUPS),
    "boosting/sampled": cell("mothers", "fit", rounds=50, subsample=0.5, max_features=0.5),
    "boosting/early-stopping": cell("votes", "fit", rounds=500, early_stopping=True),
    "boosting/grid-search": cell("salaries", "search", rounds=30),
    "forest/200-rows": cell("salaries"),
    "forest/200-rows-wide": cell("speech"),
    "forest/5000-columns": cell("normals-5000", n_estimators=20),
    "forest/flags-wide": cell("grants", n_estimators=30),
    "forest/flags-long": cell("fertility", n_estimators=16),
    "forest/heavy-tails": cell("checks", n_estimators=16),
    "forest/30%-missing": cell("parties", n_estimators=10),
    "forest/100-classes": cell("raters", n_estimators=20),
    "forest/one-hot": cell("lectures-one-hot", n_estimators=10, max_depth=20),
    "forest/tf-idf": cell("tweets", n_estimators=8),
    "forest/uses": cell("mothers", f"{USES} apply", n_estimators=30),
    "forest/pandas": cell("votes-pandas", f"fit predict {BATCHES}", n_estimators=20),
    "forest/weights": Cell("mothers", settings={"n_estimators": 20}, measures="fit", weighted=True),
    "forest/out-of-bag": cell("mothers", "fit", n_estimators=30, oob_score=True),
    "forest/entropy": cell("mothers", "fit", n_estimators=20, criterion="entropy"),
    "forest/poisson": cell("hotels", "fit", n_estimators=10, criterion="poisson"),
    "forest/absolute": cell("deliveries", "fit", n_estimators=4, criterion="absolute_error"),
    "forest/monotonic": cell("hotels", "fit", n_estimators=10, monotonic_cst=SIGNS),
    "forest/grid-search": cell("salaries", "search", n_estimators=30),
    "extra-trees/regression": cell("hotels", n_estimators=20),
    "extra-trees/classes": cell("mothers", n_estimators=20),
    "bagging/defaults": cell("hotels"),
    "tree/200-rows": cell("meats"),
    "tree/uses": cell("mothers", f"{USES} apply"),
    "tree/flags-wide": cell("grants"),
    "tree/one-hot": cell("lectures-one-hot", max_depth=20),
    "tree/grid-search": cell("salaries", "search"),
    "adaboost/100-classes": cell("raters", n_estimators=20),
    "adaboost/regression": cell("deliveries", "fit predict staged"),
    "classic/uses": cell("deliveries", f"{USES} staged apply"),
    "classic/loss-huber": cell("checks", "fit", n_estimators=30, loss="huber"),
    "classic/loss-exponential": cell("mothers", "fit", n_estimators=20, loss="exponential"),
    "classic/tf-idf": cell("tweets", n_estimators=10),
}
