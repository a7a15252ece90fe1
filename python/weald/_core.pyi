from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from ._input import Table, Training

__all__ = [
    "HEADER_BYTES",
    "MOST_COEFFICIENTS",
    "VERSION",
    "Agreement",
    "BoostingDriver",
    "BoostingPlan",
    "Calibration",
    "Census",
    "Explainer",
    "LogisticPartition",
    "Model",
    "Piece",
    "Posterior",
    "QuantileForest",
    "Terms",
    "available_cores",
    "check_header",
    "compare_scores",
    "export_terms",
    "export_trees",
    "fewer_objects",
    "fingerprints",
    "fit_adaboost",
    "fit_bart",
    "fit_boosting",
    "fit_forest",
    "fit_forest_drawn",
    "fit_forest_part",
    "fit_logistic",
    "fit_logistic_partitions",
    "fit_logistic_paths",
    "forest_features",
    "forest_samples",
    "forest_spread",
    "join_answers",
    "join_forests",
    "next_holding",
    "partial_dependence",
    "permutation_rises",
    "score_curve",
    "score_summary",
    "seal",
    "serve_pieces",
    "training_rows",
    "unseal",
    "varints",
]

_Floats: TypeAlias = NDArray[np.float64]
_Predicted: TypeAlias = tuple[_Floats, list[str]]
_Progress: TypeAlias = Callable[[int, float], None] | None
_Settings: TypeAlias = dict[str, Any]
_Coefficients: TypeAlias = tuple[_Floats, _Floats]
_Sample: TypeAlias = tuple[NDArray[np.uint8], NDArray[Any], _Floats | None]
_Penalty: TypeAlias = tuple[float, float] | None
_ForestExtras: TypeAlias = tuple[
    _Floats | None, Calibration | None, QuantileForest | None, NDArray[np.uint64]
]

HEADER_BYTES: int
MOST_COEFFICIENTS: int
VERSION: str

@final
class Calibration:
    def __new__(cls, data: bytes) -> Self: ...
    @staticmethod
    def on(
        held_out: Training,
        predicted: _Floats,
        has_spreads: bool,
        groups: NDArray[np.uint32] | None,
        threads: int,
    ) -> Calibration: ...
    def intervals(
        self,
        table: Table,
        predicted: _Floats,
        has_spreads: bool,
        limits: tuple[float, float],
        threads: int,
    ) -> _Floats: ...

@final
class QuantileForest:
    def __new__(cls, data: bytes) -> Self: ...
    def predict(
        self, model: Model, table: Table, shares: list[float], threads: int
    ) -> _Predicted: ...

@final
class Model:
    def __new__(cls, data: bytes) -> Self: ...
    @property
    def n_trees(self) -> int: ...
    @property
    def baseline(self) -> list[float]: ...
    @property
    def n_splits(self) -> int: ...
    @property
    def link(self) -> tuple[str, float]: ...
    def fingerprint(self, table: Table, threads: int) -> NDArray[np.uint32]: ...
    def categorical(self) -> list[tuple[int, bool]]: ...
    def levels(self, feature: int) -> list[tuple[int | float | str, int]]: ...
    def predict(self, table: Table, threads: int) -> _Predicted: ...
    def predict_raw(self, table: Table, threads: int) -> _Predicted: ...
    def leaves(self, table: Table, threads: int) -> _Predicted: ...
    def contributions(self, table: Table, threads: int, start: int, stop: int) -> _Predicted: ...
    def respond(self, raw: _Floats) -> _Floats: ...
    def member(self, index: int, features: list[int] | None) -> Model: ...
    def importances(self, weights: list[float] | None, threads: int) -> _Floats: ...
    def nodes(self) -> dict[str, Any]: ...
    def pruning_path(self) -> tuple[list[float], list[float]]: ...
    def pruned_on(self, training: Training, threads: int) -> tuple[Model, list[str]]: ...

@final
class Posterior:
    def __new__(cls, data: bytes) -> Self: ...
    @property
    def shape(self) -> tuple[int, int, int]: ...
    def categorical(self) -> list[tuple[int, bool]]: ...
    def predict(self, table: Table, threads: int) -> _Predicted: ...
    @property
    def class_order(self) -> list[int]: ...
    def draws(self, table: Table, threads: int) -> _Predicted: ...
    def mean_interval(self, table: Table, threads: int, coverage: float) -> _Predicted: ...
    def observation_interval(
        self, table: Table, threads: int, coverage: float, weights: _Floats | None
    ) -> _Predicted: ...
    def noise(self) -> _Floats: ...
    def watched(self) -> _Floats: ...
    def split_counts(self) -> _Floats: ...
    def moves(self) -> list[tuple[str, int, int]]: ...

@final
class Explainer:
    def __new__(cls, model: Model | Posterior, outputs: list[int], threads: int) -> Self: ...
    def shap_values(
        self, table: Table, threads: int
    ) -> tuple[NDArray[np.uintp], _Floats, list[float], list[str]]: ...

@final
class LogisticPartition:
    def __new__(cls, data: bytes) -> Self: ...
    def needs_table(self) -> bool: ...
    @staticmethod
    def survey(training: Training, first: int, request: bytes, threads: int) -> bytes: ...
    @staticmethod
    def arrange(
        training: Training, first: int, request: bytes, threads: int
    ) -> LogisticPartition: ...
    @staticmethod
    def reply(
        partitions: Sequence[tuple[LogisticPartition, Table | None]], request: bytes, threads: int
    ) -> bytes: ...
    @staticmethod
    def join(replies: Sequence[bytes]) -> bytes: ...
    @staticmethod
    def conclude_outline(replies: Sequence[bytes]) -> bytes: ...

@final
class Terms:
    def __new__(cls, data: bytes) -> Self: ...
    @staticmethod
    def plain(features: int) -> Terms: ...
    def categorical(self) -> list[tuple[int, bool]]: ...
    def meanings(self) -> list[tuple[int, str, int | float | str | None]]: ...
    def apply(
        self,
        table: Table,
        coefficients: _Coefficients,
        threads: int,
        probabilities: bool = False,
        offset: _Floats | None = None,
        rows: tuple[int, int] | None = None,
    ) -> _Predicted: ...

def next_holding(holding: bytes, labels: NDArray[np.uint32] | None, rows: int) -> bytes: ...
def serve_pieces(pieces: list[Piece], request: bytes, threads: int) -> bytes: ...
def join_answers(answers: list[bytes], request: bytes | None) -> bytes: ...

@final
class Piece:
    def __new__(cls, data: bytes) -> Self: ...

@final
class BoostingPlan:
    def __new__(cls, data: bytes) -> Self: ...
    @property
    def training_rows(self) -> list[int]: ...
    def sketch(
        self, training: Training, threads: int, number: int, shares: int
    ) -> tuple[list[bytes], NDArray[np.uint32]]: ...
    def join(self, sketches: list[bytes]) -> bytes: ...
    def edges(self, sketches: list[bytes], threads: int) -> bytes: ...
    def piece(self, training: Training, threads: int, number: int, edges: list[bytes]) -> Piece: ...

@final
class BoostingDriver:
    def __new__(cls, settings: dict[str, Any]) -> Self: ...
    def first_holding(self, counts: list[int]) -> bytes | None: ...
    def plan(
        self, agreement: Agreement, rows: list[int], holdings: list[bytes]
    ) -> BoostingPlan: ...
    def fit(
        self,
        plan: BoostingPlan,
        classes: int | None,
        edges: list[bytes],
        ask: Callable[[bytes, bool, bool], list[bytes]],
        progress: Callable[[int, float], None] | None,
    ) -> tuple[Model, tuple[list[float], list[float], list[float]]]: ...

def available_cores() -> int: ...
def check_header(start: bytes, length: int) -> None: ...
def export_terms(terms: Terms) -> dict[str, Any]: ...
def export_trees(model: Model, max_depth: int, threads: int) -> dict[str, Any]: ...
def fewer_objects(cells: list[Any]) -> tuple[NDArray[np.intp], list[Any]]: ...
def fingerprints(rows: Training, threads: int) -> NDArray[np.uint64]: ...
def fit_adaboost(
    training: Training, settings: _Settings, threads: int, progress: _Progress
) -> tuple[Model, list[float], list[float]]: ...
def fit_bart(
    training: Training,
    settings: _Settings,
    earlier: Posterior | None,
    threads: int,
    progress: _Progress,
) -> Posterior: ...
def fit_boosting(
    training: Training,
    validation: Training | None,
    settings: _Settings,
    threads: int,
    progress: _Progress,
) -> tuple[Model, tuple[list[float], list[float], list[float]], NDArray[np.uint32], list[str]]: ...
def fit_forest(
    training: Training,
    settings: _Settings,
    earlier: Model | None,
    out_of_bag: bool,
    threads: int,
    progress: _Progress,
) -> tuple[Model, _ForestExtras, list[str]]: ...
def fit_forest_part(
    training: Training,
    settings: _Settings,
    start: int,
    stop: int,
    threads: int,
    progress: _Progress,
) -> Model: ...
def fit_forest_drawn(
    training: Training,
    settings: _Settings,
    tree: int,
    draws: NDArray[np.uint32],
    threads: int,
    progress: _Progress,
) -> Model: ...
def join_forests(first: Model, *others: Model) -> Model: ...
def fit_logistic(
    training: Training,
    settings: _Settings,
    strengths: _Penalty,
    start: _Coefficients | None,
    threads: int,
    progress: _Progress,
) -> dict[str, Any]: ...
def fit_logistic_partitions(
    cluster: Any,
    settings: _Settings,
    strengths: _Penalty,
    start: _Coefficients | None,
    threads: int,
    progress: _Progress,
) -> dict[str, Any]: ...
def fit_logistic_paths(
    training: Training,
    settings: _Settings,
    folds: list[NDArray[np.uint32]],
    paths: list[list[_Penalty]],
    threads: int,
    progress: _Progress,
) -> list[dict[str, Any]]: ...
def forest_features(settings: _Settings, count: int) -> list[list[int] | None]: ...
def forest_samples(
    settings: _Settings, rows: int, weights: _Floats | None
) -> list[NDArray[np.int32]]: ...
def seal(parts: list[bytes]) -> bytes: ...
def unseal(data: bytes) -> int: ...
def forest_spread(model: Model, table: Table, threads: int) -> _Predicted: ...
def partial_dependence(
    model: Model | Posterior,
    grid: tuple[list[int], Table],
    table: Table | None,
    weights: _Floats | None,
    raw: bool,
    threads: int,
) -> _Predicted: ...
def permutation_rises(
    model: Model,
    settings: _Settings,
    fit_weights: _Floats | None,
    scored: Training,
    scales: list[float],
    seed: int,
    threads: int,
) -> tuple[_Floats, tuple[_Floats, NDArray[np.int64], NDArray[np.int64]]]: ...
def training_rows(training: Training, share: float, seed: int) -> list[int]: ...
def score_summary(
    sample: _Sample, threshold: float, floor: float, threads: int
) -> dict[str, Any]: ...
def score_curve(
    sample: _Sample, thresholds: _Floats | None, threads: int
) -> tuple[_Floats, list[NDArray[Any]], list[_Floats] | None, float]: ...
def compare_scores(
    sample: _Sample, second: NDArray[Any], threads: int
) -> tuple[list[float], list[float]]: ...
def varints(integers: NDArray[np.int64]) -> bytes: ...

@final
class Census:
    def __new__(cls, data: bytes) -> Self: ...
    @staticmethod
    def of(training: Training, threads: int) -> Census: ...
    def join(self, *others: Census) -> Census: ...
    def agree(self, declared: list[int]) -> Agreement: ...

@final
class Agreement:
    def __new__(cls, data: bytes) -> Self: ...
    def categorical(self) -> list[tuple[int, bool]]: ...
