"""The report, the table and the paired test, against peers, closed forms and naive twins."""

import pickle

import numpy as np
import pytest
import sklearn.metrics as sk
from scipy import stats
from scipy.special import expit
from statsmodels.stats.proportion import proportion_confint
from weald.metrics import binary_report, compare_auc, threshold_table

Y = [0] * 6 + [1] * 4
SCORE = [0.1, 0.1, 0.2, 0.3, 0.6, 0.7, 0.4, 0.7, 0.8, 0.9]
COUNTS = ["tp", "fp", "fn", "tn"]
RATES = ["accuracy", "balanced_accuracy", "tpr", "fpr", "tnr", "fnr", "ppv", "npv", "fdr", "f1"]
RATES += ["positive_rate", "prevalence", "no_information_rate"]

#: Each takes another way through the sort.
SHAPES = {
    "continuous": lambda p: p,
    "float32": lambda p: p.astype(np.float32),
    "few values": lambda p: p.round(2),
    "many ties": lambda p: p.round(5),
    "half at 0": lambda p: np.where(p < np.median(p), 0, p),
    "both signs": lambda p: np.tan(np.pi * (p - 0.5)),
    "clustered": lambda p: p.round(3) + (p * 1e4 % 1) * 1e-13 - 2,
    "next doubles": lambda p: 1 + np.argsort(np.argsort(p)) // 3 * 2.0**-52,
    "all magnitudes": lambda p: 10 ** (600 * p - 300),
}


def draw(rows, seed=0):
    random = np.random.default_rng(seed)
    p = expit(random.normal(-1, 2, rows))
    return (random.random(rows) < p).astype(int), p, random.exponential(size=rows)


def values(result, names):
    return [getattr(result, name) for name in names]


def naive_delong(y, scores, weights):
    """The areas and their covariance, from every pair of rows."""
    positive, negative = weights[y == 1], weights[y == 0]
    wins = np.array([(1 + np.sign(s[y == 1, None] - s[y == 0])) / 2 for s in scores])
    placements = wins @ negative / negative.sum(), positive @ wins / positive.sum()
    areas, covariance = placements[0] @ positive / positive.sum(), 0
    for own, w in zip(placements, (positive, negative), strict=True):
        terms, rows = (own - areas[:, None]) * w / w.sum(), w.sum() ** 2 / (w @ w)
        covariance = covariance + terms @ terms.T * rows / (rows - 1)
    return areas, covariance


def test_worked_report():
    report = binary_report(Y, SCORE)
    assert values(report, COUNTS) == [3, 2, 1, 4]
    names = ["accuracy", "prevalence", "ppv", "fdr", "no_information_rate"]
    assert values(report, names) == [0.7, 0.4, 0.6, 0.4, 0.6]
    familiar = ["precision", "recall", "sensitivity", "specificity"]
    assert values(report, familiar) == [0.6, 0.75, 0.75, 4 / 6]
    assert values(report, ["fpr", "fnr", "npv", "positive_rate"]) == [2 / 6, 0.25, 0.8, 0.5]


def test_worked_table():
    table = threshold_table(Y, SCORE, [0, 0.25, 0.5, 0.75, 1])
    assert table.tpr.tolist() == [1, 1, 0.75, 0.5, 0]
    assert table.tnr.tolist() == [0, 1 / 2, 2 / 3, 1, 1]
    assert table.accuracy.tolist() == [0.4, 0.7, 0.7, 0.8, 0.6]
    assert np.isnan(table.precision[-1])


def test_worked_matrix():
    report = binary_report(
        np.repeat([0, 0, 1, 1], [8, 3, 2, 7]), np.repeat([0, 1] * 2, [8, 3, 2, 7])
    )
    assert report.confusion_matrix.tolist() == [[8, 3], [2, 7]]
    assert values(report, ["accuracy", "precision", "recall"]) == [0.75, 0.7, 7 / 9]
    assert "If these are from predict" in report.notes[1]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows", [300, 70_001])
@pytest.mark.parametrize("shape", SHAPES)
def test_report_and_table_agree_with_scikit_learn(shape, rows, weighted):
    y, p, weights = draw(rows)
    score, given = SHAPES[shape](p), {"sample_weight": weights if weighted else None}
    threshold = np.sort(score)[2 * rows // 3]
    report, called = binary_report(y, score, threshold, **given), score >= threshold
    expected = {
        "confusion_matrix": sk.confusion_matrix(y, called, **given),
        "roc_auc": sk.roc_auc_score(y, score, **given),
        "average_precision": sk.average_precision_score(y, score.astype(float), **given),
    }
    if rows == 300:
        expected["f1"] = sk.f1_score(y, called, **given)
        expected["balanced_accuracy"] = sk.balanced_accuracy_score(y, called, **given)
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(report, name), value, rtol=1e-11, err_msg=name)
    if score.min() >= 0 and score.max() <= 1:
        losses = sk.log_loss(y, score, **given), sk.brier_score_loss(y, score, **given)
        assert (report.log_loss, report.brier) == pytest.approx(
            losses, 1e-5 if score.dtype == np.float32 else 1e-12
        )
    else:
        assert np.isnan([report.log_loss, report.brier]).all()
        assert "not probabilities" in " ".join(report.notes)

    table = threshold_table(y, score, **given)
    fpr, tpr, thresholds = sk.roc_curve(y, score, drop_intermediate=False, **given)
    np.testing.assert_array_equal(table.thresholds, thresholds)
    np.testing.assert_allclose([table.fpr, table.tpr], [fpr, tpr], rtol=1e-11)
    assert (table.fn[-1], table.tn[-1], table.tpr[-1]) == (0, 0, 1)
    picks = np.random.default_rng(0).integers(len(table), size=50)
    some = threshold_table(y, score, table.thresholds[picks], **given)
    np.testing.assert_array_equal(values(some, COUNTS), np.array(values(table, COUNTS))[:, picks])


@pytest.mark.parametrize("order", ["sorted", "reversed", "tied first"])
def test_the_order_of_rows_does_not_matter(order):
    y, p, _ = draw(200_000)
    p[:140_000] = p[:140_000].round(1)
    rows = {"sorted": p.argsort(), "reversed": (-p).argsort(), "tied first": slice(None)}[order]
    assert binary_report(y[rows], p[rows]).roc_auc == pytest.approx(sk.roc_auc_score(y, p), 1e-12)


def test_each_row_of_a_table_is_a_report():
    y, p, weights = draw(200)
    thresholds = [0.5, -np.inf, np.inf, p[3], 0.5, 0.05]
    table = threshold_table(y, p, thresholds, weights)
    assert table.thresholds.tolist() == thresholds
    reports = [values(binary_report(y, p, each, weights), COUNTS + RATES) for each in thresholds]
    np.testing.assert_allclose(np.transpose(values(table, COUNTS + RATES)), reports)


@pytest.mark.parametrize("shape", ["continuous", "few values"])
def test_threads_change_no_bit(shape):
    y, p, weights = draw(200_000)

    def results(n_jobs):
        score, given = SHAPES[shape](p), {"sample_weight": weights, "n_jobs": n_jobs}
        report, table = binary_report(y, score, **given), threshold_table(y, score, **given)
        comparison = compare_auc(y, score, p * weights, **given)
        return [
            *report.columns["value"],
            report.roc_auc_std_error,
            comparison.z,
            table.tp.tobytes(),
        ]

    assert results(1) == results(2) == results(5)


@pytest.mark.parametrize("threshold", [0.0, 0.5, 0.9])
def test_intervals_are_wilsons_and_the_test_is_binomial(threshold):
    y, p, _ = draw(150)
    report = binary_report(y, p, threshold, coverage=0.9)
    tp, fp, fn, tn = values(report, COUNTS)
    shares = {"accuracy": (tp + tn, fp + fn), "recall": (tp, fn), "fpr": (fp, tn), "fdr": (fp, tp)}
    for name, (hits, misses) in (shares | {"prevalence": (tp + fn, fp + tn)}).items():
        expected = proportion_confint(hits, hits + misses, 0.1, "wilson")
        assert report.intervals[name] == pytest.approx(expected, abs=1e-12)
    test = stats.binomtest(tp + tn, 150, report.no_information_rate, alternative="greater")
    assert report.accuracy_p_value == pytest.approx(test.pvalue)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "decimals"), [(30, 1), (400, 2), (400, 15)])
def test_delong_agrees_with_all_pairs(rows, decimals, weighted):
    y, p, weights = draw(rows)
    scores = p.round(decimals), (p + weights / 3).round(decimals)
    areas, covariance = naive_delong(y, scores, weights if weighted else np.ones(rows))
    weights = weights if weighted else None
    report, error = binary_report(y, scores[0], 0.5, weights), covariance[0, 0] ** 0.5
    assert report.roc_auc_std_error == pytest.approx(error, 1e-10)
    ends = np.clip(stats.norm.interval(0.95, areas[0], error), 0, 1)
    assert report.intervals["roc_auc"] == pytest.approx(ends)

    comparison, contrast = compare_auc(y, *scores, weights), np.array([1, -1])
    gap, error = areas @ contrast, (contrast @ covariance @ contrast) ** 0.5
    found = values(comparison, ["auc_a", "auc_b", "difference", "std_error", "p_value"])
    assert found == pytest.approx([*areas, gap, error, 2 * stats.norm.sf(abs(gap) / error)], 1e-9)
    assert (comparison.ci_low, comparison.ci_high) == pytest.approx(
        stats.norm.interval(0.95, gap, error)
    )


@pytest.mark.parametrize("shape", ["continuous", "few values", "half at 0"])
def test_delong_agrees_with_midranks_on_many_rows(shape):
    y, p, noise = draw(140_000)
    scores, placements = (SHAPES[shape](p), p + noise), []
    for own in (y == 0, y == 1):
        ranks = [stats.rankdata(s)[own] - stats.rankdata(s[own]) for s in scores]
        placements.append(np.array(ranks) / (~own).sum())
    covariance = sum(np.cov(each) / each.shape[1] for each in placements)
    assert binary_report(y, scores[0]).roc_auc_std_error ** 2 == pytest.approx(
        covariance[0, 0], 1e-9
    )
    variance = covariance.trace() - 2 * covariance[0, 1]
    assert compare_auc(y, *scores).std_error ** 2 == pytest.approx(variance, 1e-9)


def test_comparisons_without_variance():
    y, p, weights = draw(20_000)
    same = compare_auc(y, p, 3 * p - 7, weights)
    assert (same.z, same.p_value) == (0, 1)
    assert np.isnan(compare_auc(y, y, 0 * y).p_value)
    lone = compare_auc([0, 0, 1], [1, 2, 3], [3, 1, 2])
    assert (lone.auc_a, lone.auc_b) == (1, 0.5)
    assert np.isnan(lone.p_value)
    assert "two rows of each class" in str(lone)


@pytest.mark.parametrize("factor", [1e-200, 0.1, 1000, 1e200])
def test_scaling_weights_changes_only_counts(factor):
    y, p, weights = draw(500)
    for plain, scaled in ((weights, factor * weights), (None, factor)):
        one, other = (binary_report(y, p, 0.5, each) for each in (plain, scaled))
        assert other.tp / factor == pytest.approx(one.tp)
        assert other.accuracy_p_value == pytest.approx(one.accuracy_p_value, 1e-8, 0)
        for column in ("value", "ci_low", "ci_high"):
            np.testing.assert_allclose(other.columns[column], one.columns[column], rtol=1e-11)


def test_intervals_cover_when_weights_undo_the_thinning_of_negatives():
    random, runs = np.random.default_rng(0), 600
    tp, fp, fn = 0.05 * 0.5, 0.95 * stats.norm.sf(2), 0.05 * 0.5
    truth = {
        "precision": tp / (tp + fp),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "accuracy": 1 - fp - fn,
    }
    truth |= {"balanced_accuracy": (0.5 + stats.norm.cdf(2)) / 2, "roc_auc": stats.norm.cdf(2**0.5)}
    covered = np.zeros(len(truth))
    for _ in range(runs):
        y = random.random(1000) < 0.5
        found = binary_report(y, random.normal(2.0 * y), 2, np.where(y, 1, 19)).intervals
        covered += [found[name][0] <= value <= found[name][1] for name, value in truth.items()]
    np.testing.assert_allclose(covered / runs, 0.95, atol=0.03)


def test_what_is_undefined_is_nan_and_explained():
    def undefined(report):
        names = set(report.columns["metric"][np.isnan(report.columns["value"])].tolist())
        assert all(name in " ".join(report.notes[1:]) for name in names)
        return names

    assert undefined(binary_report(Y, SCORE, 1)) == {"ppv", "fdr"}
    assert undefined(binary_report(Y, SCORE, 0)) == {"npv"}
    both = {"balanced_accuracy", "roc_auc"}
    assert undefined(binary_report([0, 0], [0.2, 0.7])) == both | {
        "tpr",
        "fnr",
        "average_precision",
    }
    assert undefined(binary_report([1, 1], [0.2, 0.7], 0.5, [1, 2])) == both | {"fpr", "tnr"}
    assert undefined(binary_report([1], [0.7])) == both | {"fpr", "tnr", "npv"}


def test_notes_on_suspect_scores():
    y, p, weights = draw(10_000)
    assert len(binary_report(y, p).notes) == 1
    assert "may be too narrow" in binary_report(y[:60], p[:60]).notes[-1]
    assert "roc_auc is under 0.5" in binary_report(y, 1 - p).notes[-1]
    perfect = binary_report(y, (y + p) / 2, 0.5, weights)
    assert perfect.roc_auc == 1
    assert np.isnan(perfect.intervals["roc_auc"]).all()
    assert "no interval" in perfect.notes[-1]
    assert "infinite" in binary_report([0, 1, 1, 0], [0.2, 0, 0.9, 0.1]).notes[1]
    assert "infinite" not in " ".join(binary_report([0, 1, 1, 0], [0, 0.2, 1, 0.3]).notes)


@pytest.mark.parametrize("copies", [1, 20_000])
def test_zeros_tie_and_infinities_are_ordered(copies):
    y = np.tile([0, 1, 0, 1, 0, 1], copies)
    score = np.tile([-np.inf, -0.0, 0.0, np.inf, -5e-324, 5e-324], copies)
    assert binary_report(y, score).roc_auc == 8.5 / 9
    for zero in (0.0, -0.0):
        assert values(binary_report(y, score, zero), ["tp", "fp"]) == [3 * copies, copies]
    table = threshold_table(y, score)
    assert table.thresholds.tolist() == [np.inf, 5e-324, 0, -5e-324, -np.inf]
    assert (table.tp // copies).tolist() == [1, 2, 3, 3, 3]
    assert threshold_table(y, score, [np.inf]).tp == copies


def test_results_print_convert_and_pickle():
    y = np.where(Y, "<b>$", "no")
    report, table = (f(y, SCORE, pos_label="<b>$") for f in (binary_report, threshold_table))
    lines = [line.split() for line in str(report).splitlines()]
    assert ["predicted", "no", "predicted", "<b>$"] in lines
    assert ["truly", "no", "4", "2"] in lines
    for result in (report, table, compare_auc(y, SCORE, SCORE[::-1], pos_label="<b>$")):
        assert "pos_label='<b>$'" in str(result)
        assert "&lt;b&gt;$" in result._repr_html_()
        assert "<b>$" not in result._repr_html_()
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
        for library in ("pandas", "polars"):
            assert result.to_frame(library).shape == (len(result), len(result.columns))
    assert report.to_frame().set_index("metric")["value"]["fdr"] == 0.4
    assert table.to_frame()["tp"].tolist() == table.tp.tolist()
    long = str(threshold_table(*draw(5000)[:2]))
    assert "200 of 5001 rows" in long
    assert long.count("\n") < 220


def test_other_names_are_scikit_learns():
    from weald.metrics import roc_auc_score

    assert roc_auc_score is sk.roc_auc_score
