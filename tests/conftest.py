import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
import weald
from sklearn.base import is_classifier

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))

#: Every estimator joins the contract suite here, with settings that keep it quick.
CONTRACT = {
    getattr(weald, family + task): settings
    for task in ("Classifier", "Regressor")
    for family, settings in {
        "DecisionTree": {},
        "ExtraTree": {},
        "RandomForest": {"n_estimators": 10},
        "ExtraTrees": {"n_estimators": 10},
        "Bagging": {"n_estimators": 5},
        "AdaBoost": {"n_estimators": 20},
        "GradientBoosting": {"n_estimators": 30, "learning_rate": 0.3},
        "HistGradientBoosting": {"max_iter": 20, "learning_rate": 0.3},
        "BART": {"n_estimators": 30, "n_burn": 100, "n_draws": 60, "n_chains": 2},
    }.items()
}


class Subject:
    """One estimator class, behind an interface that classifiers and regressors share."""

    def __init__(self, kind):
        self.kind = kind
        self.classifies = is_classifier(kind())
        self.name = kind.__name__
        self.namesake = getattr(sklearn.ensemble, self.name, None) or getattr(
            sklearn.tree, self.name, None
        )

    def make(self, **params):
        return self.kind(**{"random_state": 0, **CONTRACT[self.kind], **params})

    def exact(self, **params):
        """Set up to reproduce a tiny training set."""
        wanted = {"bootstrap": False, "min_samples_leaf": 1, "max_features": 1.0, "max_iter": 60}
        wanted |= {"sigma_estimate": 0.1}
        known = self.kind().get_params()
        return self.make(**{**{k: v for k, v in wanted.items() if k in known}, **params})

    def target(self, signal):
        signal = np.asarray(signal, dtype=float)
        return (signal > np.median(signal)).astype(int) if self.classifies else signal

    def fit(self, X, signal, sample_weight=None, **params):
        return self.make(**params).fit(X, self.target(signal), sample_weight=sample_weight)

    def output(self, model, X):
        return model.predict_proba(X)[:, -1] if self.classifies else model.predict(X)

    def answers(self, X, signal, sample_weight=None, on=None, **params):
        return self.output(self.fit(X, signal, sample_weight, **params), X if on is None else on)

    def learns(self, X, flags, **params):
        """Whether it reproduces a 0/1 target."""
        model = self.exact(**params).fit(X, np.asarray(flags, dtype=int))
        return np.array_equal(self.output(model, X) > 0.5, np.asarray(flags, dtype=bool))


def subjects(keep=lambda subject: True):
    chosen = [subject for subject in map(Subject, CONTRACT) if keep(subject)]
    short_chains = pytest.mark.filterwarnings("ignore:The chains of BART")
    params = [pytest.param(subject, marks=short_chains) for subject in chosen]
    return {"params": params, "ids": [subject.kind.__name__ for subject in chosen]}


@pytest.fixture(**subjects())
def subject(request):
    return request.param


@pytest.fixture(**subjects(lambda subject: subject.classifies))
def classifier(request):
    return request.param


@pytest.fixture(**subjects(lambda subject: not subject.classifies))
def regressor(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    """300 rows of 4 normal columns, and a noisy signal."""
    X = rng.normal(size=(300, 4))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=300)


def start_cluster(**options):
    """Two worker processes, on free ports."""
    from distributed import Client

    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0} | options
    unwatched = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    return Client(set_as_default=False, **unwatched, **options)


@pytest.fixture(scope="session")
def client():
    """Tests that kill or limit workers start a cluster of their own."""
    with start_cluster() as client:
        yield client
