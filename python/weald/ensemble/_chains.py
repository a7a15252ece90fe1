"""Judges BART's chains, and hands their draws to ArviZ."""

import warnings
from typing import Any

import numpy as np
import scipy
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._input import Array
from .._report import Report

#: Chains disagree enough to matter when the error of their mean adds 5% to the squared error,
_OF_NOISE = 0.05**0.5
#: or when the noise falls by this share from their first halves to their second.
_DRIFT = 0.1
#: Neither matters below this share of the spread of the fitted values, as on a table without noise.
_OF_SPREAD = 0.05
#: For a classifier, the error in probability that matters, and the drift in probits.
_OF_PROBABILITY = 0.015
_PROBIT_DRIFT = 0.1
_FEWEST_DRAWS = 8


class Summary(Report):
    """`names`, `r_hat`, `ess_bulk` and `ess_tail` are the columns; `acceptance` is by move."""

    def __init__(self, columns: dict[str, Any], acceptance: dict[str, float], title: str) -> None:
        rates = ", ".join(f"{move} {rate:.1%}" for move, rate in acceptance.items())
        notes = [
            f"Moves accepted: {rates or 'none were tried'}.",
            "Trees mix slowly, so an R-hat of up to about 1.3 is usual for single predictions, and "
            "costs means and intervals little. To lower it, raise thin.",
        ]
        super().__init__(title, columns, notes=notes)
        self.names, self.r_hat, self.ess_bulk, self.ess_tail = self.columns.values()
        self.acceptance = acceptance


def _watched(model: _core.Posterior) -> Array:
    """The fits at some training rows, by chain, draw, and then stage and row."""
    chains, draws, rows = model.shape
    by_stage = model.watched().reshape(-1, chains, draws, rows)
    return by_stage.transpose(1, 2, 0, 3).reshape(chains, draws, len(by_stage) * rows)


def _at_least_two(chains: Array) -> Array:
    """A single chain is compared with itself, by halves."""
    half = chains.shape[1] // 2
    return chains if len(chains) > 1 else np.concatenate([chains[:, :half], chains[:, -half:]])


def _drift(watched: Array, noise: Array, negligible: float) -> str | None:
    """Chains that are all still burning in agree with each other, but not with their own past."""
    if noise.size:
        early, late = (np.median(half) for half in np.array_split(noise, 2, axis=1))
        is_falling = negligible < late < (1 - _DRIFT) * early
        return f"sigma was still falling, from {early:.3g} to {late:.3g}" if is_falling else None
    # Further out than this they creep on, harmlessly.
    probits = scipy.special.ndtri(np.clip(watched, 1e-3, 1 - 1e-3))
    early, late = (half.mean(axis=(0, 1)) for half in np.array_split(probits, 2, axis=1))
    drift = max(abs(late.mean() - early.mean()), late.std() - early.std())
    return "the probabilities were still moving" if drift > _PROBIT_DRIFT else None


def _symptom(model: _core.Posterior) -> str | None:
    chains, draws, _ = model.shape
    watched, noise = _watched(model), model.noise().reshape(chains, -1)
    unit = np.abs(watched).max() or 1.0  # Sums and squares of the values themselves could overflow.
    means = _at_least_two(watched / unit).mean(axis=1)
    error = unit * np.sqrt(means.var(axis=0, ddof=1).mean() / len(means))
    negligible = unit * _OF_SPREAD * means.std()
    if draws > 1 and (drift := _drift(watched, noise, negligible)):
        return drift
    harmless = max(_OF_NOISE * np.median(noise), negligible) if noise.size else _OF_PROBABILITY
    matters = error > max(harmless, 1e-12 * unit)
    return f"they leave an error of about {error:.2g} in a typical prediction" if matters else None


def warn_if_they_disagree(model: _core.Posterior, owner: str) -> None:
    chains, draws, _ = model.shape
    has_chains = any(tried for _, tried, _ in model.moves())
    if has_chains and chains * draws > 1 and (symptom := _symptom(model)):
        warnings.warn(
            f"The chains of {owner} have not converged: {symptom}. Raise n_burn and thin. "
            "summary() has the details.",
            ConvergenceWarning,
            stacklevel=3,
        )


def summarize(model: _core.Posterior) -> Summary:
    from arviz_stats.base import array_stats

    chains, draws, _ = model.shape
    if draws < _FEWEST_DRAWS:
        raise ValueError(f"n_draws is {draws}, and a summary needs at least {_FEWEST_DRAWS}.")

    def judge(values: Array) -> Array:
        by_quantity = values.transpose(2, 0, 1)
        halved = _at_least_two(values).transpose(2, 0, 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.array(
                [
                    array_stats.rhat(halved, method="rank"),
                    array_stats.ess(by_quantity, method="bulk"),
                    array_stats.ess(by_quantity, method="tail", prob=(0.05, 0.95)),
                ]
            )

    rows = {}
    if (noise := model.noise()).size:
        rows["sigma"] = judge(noise.reshape(chains, draws, 1))[:, 0]
    if (watched := _watched(model)).size:
        r_hat, bulk, tail = each = judge(watched)
        rows["prediction, median"] = np.median(each, axis=1)
        rows["prediction, worst"] = np.array([r_hat.max(), bulk.min(), tail.min()])
    figures = np.reshape(list(rows.values()), (-1, 3)).T
    columns = {
        "name": list(rows),
        **dict(zip(("r_hat", "ess_bulk", "ess_tail"), figures, strict=True)),
    }
    acceptance = {move: taken / tried for move, tried, taken in model.moves() if tried}
    return Summary(columns, acceptance, f"BART: {chains} x {draws} draws")


def data_tree(model: _core.Posterior, predictions: Array | None, classes: list[Array]) -> Any:
    try:
        import xarray
    except ImportError as error:
        raise ImportError("to_arviz needs xarray: pip install xarray") from error

    chains, draws, _ = model.shape
    sample, coords = ("chain", "draw"), {"chain": range(chains), "draw": range(draws)}
    posterior = {"fitted": ((*sample, "watched_row"), _watched(model))}
    if (noise := model.noise()).size:
        posterior["sigma"] = (sample, noise.reshape(chains, draws))  # type: ignore[assignment]
    groups = {"posterior": xarray.Dataset(posterior, coords)}
    if predictions is not None:
        values = predictions.reshape(len(predictions), -1, chains, draws).transpose(2, 3, 0, 1)
        array = xarray.DataArray(values, coords, (*sample, "row", "class"))
        many = classes and len(classes[0]) > 2
        array = array.assign_coords({"class": classes[0]}) if many else array.squeeze("class")
        groups["predictions"] = array.to_dataset(name="probability" if classes else "mean")
    return xarray.DataTree.from_dict(groups)
