"""Train and predict on a Dask cluster."""

try:
    import distributed  # noqa: F401
except ImportError:
    raise ImportError('weald.dask needs Dask: pip install "weald[dask]"') from None

from ._fit import fit
from ._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
