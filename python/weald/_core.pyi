from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from ._input import Table, Training

__all__ = ["VERSION", "Model", "available_cores", "fit_boosting", "fit_forest"]

VERSION: str

@final
class Model:
    def __new__(cls, data: bytes) -> Self: ...
    @property
    def n_trees(self) -> int: ...
    def categorical(self) -> list[tuple[int, bool]]: ...
    def levels(self, feature: int) -> list[tuple[int | float | str, int]]: ...
    def predict(
        self, table: Table, raw: bool, threads: int
    ) -> tuple[NDArray[np.float64], list[str]]: ...

def available_cores() -> int: ...
def fit_forest(
    training: Training, settings: dict[str, Any], threads: int
) -> tuple[Model, NDArray[np.float64] | None]: ...
def fit_boosting(
    training: Training, settings: dict[str, Any], threads: int
) -> tuple[Model, list[float], list[float]]: ...
