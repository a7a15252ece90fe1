"""The best threshold, against a search by hand and against simulated populations."""

import pickle
from contextlib import suppress

import numpy as np
import pytest
import sklearn.metrics as sk
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from weald import LogisticRegression
from weald.metrics import best_threshold

Y = [0] * 6 + [1] * 4
SCORE = [0.1, 0.1, 0.2, 0.3, 0.6, 0.7, 0.4, 0.7, 0.8, 0.9]


def binormal(random, rows=1000, prevalence=0.3):
    y = random.random(rows) < prevalence
    return y, random.normal(2.5 * y)


def rates(tp, fp, fn, tn):
    with np.errstate(invalid="ignore"):
        found = {"recall": tp / (tp + fn), "fpr": fp / (fp + tn), "precision": tp / (tp + fp)}
        found |= {"fdr": fp / (tp + fp), "npv": tn / (tn + fn), "f1": 2 * tp / (2 * tp + fp + fn)}
    total = tp + fp + fn + tn
    found |= {"accuracy": (tp + tn) / total, "positive_rate": (tp + fp) / total}
    found["balanced_accuracy"] = (found["recall"] + 1 - found["fpr"]) / 2
    return found | {"cost": (fp + 4 * fn - 0.5 * tp) / total}


def population(threshold):
    tp, fp = 0.3 * stats.norm.sf(threshold - 2.5), 0.7 * stats.norm.sf(threshold)
    return rates(tp, fp, 0.3 - tp, 0.7 - fp)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("at_least", "at_most"),
    [({}, {}), ({"precision": 0.9}, {}), ({"recall": 0.7, "npv": 0.9}, {"positive_rate": 0.4})],
)
@pytest.mark.parametrize(
    "goal", ["recall", "precision", "f1", "fpr", "fdr", "accuracy", "cost", None]
)
def test_it_is_the_best_of_all(goal, at_least, at_most, weighted):
    random = np.random.default_rng(1)
    y, score = binormal(random, 300)
    score, weights = score.round(1), random.exponential(size=300) if weighted else np.ones(300)
    thresholds = np.r_[np.unique(score), np.inf]
    called = score >= thresholds[:, None]
    found = rates(
        *(cell @ weights for cell in (called & y, called & ~y, ~called & y, ~called & ~y))
    )
    allowed = np.ones(len(thresholds), bool)
    for name, limit in at_least.items():
        allowed &= found[name] >= limit
    for name, limit in at_most.items():
        allowed &= found[name] <= limit
    own = found[goal or "balanced_accuracy"]
    expected = (np.nanmin if goal in ("fpr", "fdr", "cost") else np.nanmax)(own[allowed])

    aim = {"costs": {"fp": 1, "fn": 4, "tp": -0.5}} if goal == "cost" else {"metric": goal}
    aim["sample_weight"] = weights if weighted else None
    best = best_threshold(y, score, at_least=at_least, at_most=at_most, **aim)
    (row,) = np.flatnonzero(thresholds == best.threshold)
    assert allowed[row]
    assert [best.value, own[row]] == pytest.approx([expected] * 2)
    assert best.recall == pytest.approx(found["recall"][row])


def test_a_function_of_the_table_is_maximised():
    def matthews(t):
        return (t.tp * t.tn - t.fp * t.fn) / np.sqrt(
            1.0 * (t.tp + t.fp) * (t.tp + t.fn) * (t.tn + t.fp) * (t.tn + t.fn)
        )

    expected = max(sk.matthews_corrcoef(Y, np.array(SCORE) >= each) for each in SCORE)
    assert best_threshold(Y, SCORE, matthews).value == pytest.approx(expected)


def test_ties_go_to_the_threshold_with_no_needless_errors():
    assert best_threshold(Y, SCORE, "recall").threshold == 0.4
    assert best_threshold(Y, SCORE, "precision").threshold == 0.8
    assert best_threshold(Y, SCORE, "fpr").threshold == 0.8
    assert best_threshold([0, 1, 0, 1], [1, 2, 3, 4], "accuracy").threshold == 4


@pytest.mark.parametrize("weight", [None, 0.1, 1 / 3, 7e-9])
@pytest.mark.parametrize("copies", [1, 7, 10_000])
def test_a_limit_that_is_met_exactly_is_met(weight, copies):
    y, score = np.tile([0] + [1] * 9 + [0, 0, 1], copies), np.tile([2] * 10 + [1] * 3, copies)
    for limits in ({"at_least": {"precision": 0.9}}, {"at_most": {"fdr": 1 - 0.9}}):
        assert best_threshold(y, score, "recall", sample_weight=weight, **limits).threshold == 2
    with pytest.raises(ValueError, match=r"the highest precision is 0\.9\b"):
        best_threshold(y, score, at_least={"precision": 0.900000001}, sample_weight=weight)


def test_it_feeds_fixed_threshold_classifier():
    y, score = binormal(np.random.default_rng(0))
    X, y = score[:, None], np.where(y, "bad", "good")
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    for aim in (
        {"at_least": {"precision": 0.9}},
        {"costs": {"fp": 1}},
        {"costs": {"tp": 1, "fp": 1}},
    ):
        best = best_threshold(y, model.predict_proba(X)[:, 0], pos_label="bad", **aim)
        fixed = FixedThresholdClassifier(model, threshold=best.threshold, pos_label=best.pos_label)
        called = fixed.fit(X, y).predict(X)
        matrix = sk.confusion_matrix(y, called, labels=["good", "bad"])
        assert matrix.tolist() == [[best.tn, best.fp], [best.fn, best.tp]]
    assert best.threshold == np.inf
    assert "predicts no row positive" in best.notes[0]


def test_bounds_on_monotone_rates_are_clopper_and_pearsons():
    y, score = binormal(np.random.default_rng(0))

    def low(hits, rows, confidence):
        return stats.binomtest(hits, rows, alternative="greater").proportion_ci(confidence).low

    best = best_threshold(y, score, lambda t: -t.tp, at_least={"recall": 0.9}, confidence=0.9)
    assert best.bounds["recall"] == pytest.approx(low(best.tp, int(y.sum()), 0.9))
    assert low(best.tp - 1, int(y.sum()), 0.9) < 0.9 <= best.bounds["recall"]
    both = best_threshold(y, score, at_least={"recall": 0.5}, at_most={"fpr": 0.2}, confidence=0.9)
    assert both.bounds["fpr"] == pytest.approx(1 - low(both.tn, int((~y).sum()), 0.95))


@pytest.mark.parametrize("name", ["precision", "f1", "accuracy", "balanced_accuracy"])
def test_bounds_are_within_their_limits_only_with_confidence(name):
    y, score = binormal(np.random.default_rng(0), 5000)
    weights = np.where(y, 1, 1.5)
    bare, sure, scaled = (
        best_threshold(y, score, "recall", at_least={name: 0.75}, confidence=c, sample_weight=w)
        for c, w in ((None, weights), (0.95, weights), (0.95, 1000 * weights))
    )
    assert bare.bounds[name] < 0.75 <= sure.bounds[name] < 0.77
    assert "fresh ones may well not" in " ".join(bare.notes)
    assert scaled.threshold == sure.threshold > bare.threshold
    assert str(pickle.loads(pickle.dumps(sure))) == str(sure)
    assert sure.to_frame()["bound"][1] == sure.bounds[name]


@pytest.mark.parametrize(
    ("goal", "name", "limit", "fewest"),
    [("fpr", "recall", 0.9, 0.1), ("recall", "precision", 0.85, 0), ("recall", "f1", 0.75, 0)],
)
def test_confidence_holds_in_the_population(goal, name, limit, fewest):
    random, runs, failures = np.random.default_rng(0), 400, np.zeros(2)
    for _ in range(runs):
        y, score = binormal(random)
        for place, confidence in enumerate((None, 0.8)):
            best = best_threshold(y, score, goal, at_least={name: limit}, confidence=confidence)
            failures[place] += (population(best.threshold)[name] < limit) / runs
    assert 0.25 < failures[0] < 0.65
    assert fewest <= failures[1] <= 0.2


def test_confidence_holds_when_every_threshold_falls_just_short():
    """The worst case for a search. Testing each threshold at 90% passes far too often."""
    random, runs, passed, naive = np.random.default_rng(0), 600, 0, 0
    rows = np.arange(1, 2001)
    needed = stats.binom.isf(0.1, rows, 0.8)
    for _ in range(runs):
        y = random.random(2000) < 0.7999
        naive += (y.cumsum() > needed).any()
        with suppress(ValueError):
            best_threshold(y, -rows, "recall", at_least={"precision": 0.8}, confidence=0.9)
            passed += 1
    assert 0.02 < passed / runs <= 0.1
    assert naive / runs > 0.35


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"at_least": {"accuracy": 0.9}},
            r"No threshold has accuracy >= 0.9.*highest accuracy is 0.8",
        ),
        ({"at_least": {"recall": 1}, "at_most": {"fpr": 0}}, "has recall >= 1.0 and fpr <= 0.0"),
        ({"at_least": {"precision": 0.9}, "confidence": 0.9}, "with 90% confidence, though some"),
        ({"at_least": {"recall": 1}, "confidence": 0.5}, "with 50% confidence"),
        ({"metric": "precision", "at_most": {"positive_rate": 0}}, "precision is undefined"),
        ({"confidence": 0.9}, "Pass at_least or at_most"),
        ({"at_least": {"recall": 0.5}, "confidence": 95}, "'confidence' parameter"),
        ({"at_least": {"recall": 90}}, r"at_least\['recall'\].*Got 90"),
        ({"at_least": {"roc_auc": 0.9}}, "at_least has the key 'roc_auc'"),
        ({"at_most": 0.1}, "'at_most' parameter"),
        ({"metric": "roc_auc"}, "'metric' parameter"),
        ({"metric": lambda table: 1.0}, "a value for each of the table's 9 thresholds"),
        ({"metric": "f1", "costs": {"fp": 1}}, "metric or costs, not both"),
        ({"costs": {"fp": 0}}, "nothing costs anything"),
        ({"costs": {"fp": np.nan}}, r"costs\['fp'\]"),
        ({"sample_weight": Y}, "y has no negative row with weight"),
    ],
)
def test_errors(settings, message):
    with pytest.raises(ValueError, match=message):
        best_threshold(Y, SCORE, **settings)
