"""What the plots draw."""

import io
import sys

import matplotlib
import numpy as np
import pytest
import sklearn.metrics as sk
from matplotlib.figure import Figure
from weald.metrics import binary_report, threshold_table


def draw(rows):
    random = np.random.default_rng(0)
    p = random.beta(1, 4, rows)
    return random.random(rows) < p, p


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("rows", [200, 300_000])
def test_curves_are_those_of_the_scores(rows):
    y, p = draw(rows)
    report = binary_report(y, p)
    matrix, roc, precision_recall, calibration = report.plot(ax=Figure().subplots(1, 4))
    assert (matrix.get_xlabel(), matrix.get_ylabel()) == ("Predicted", "Truth")
    assert matrix.texts[1].get_position() == (1, 0)
    assert texts(matrix)[1].startswith(f"FP\n{report.fp:,}\n")

    _, curve, point = (line.get_xydata() for line in roc.lines)
    assert len(curve) < 4000
    assert sk.auc(*curve.T) == pytest.approx(sk.roc_auc_score(y, p), abs=1e-5)
    assert point.tolist() == [[report.fpr, report.tpr]]
    recall, precision = precision_recall.lines[1].get_data()
    area = np.diff(recall) @ precision[1:]
    assert area == pytest.approx(sk.average_precision_score(y, p), abs=1e-3)

    means, shares = calibration.lines[1].get_data()
    low, high = np.array(calibration.collections[0].get_segments())[:, :, 1].T
    assert len(means) == 10
    assert ((low <= shares) & (shares <= high)).all()
    assert ((low <= means) & (means <= high)).sum() >= 8


def test_calibration_of_tied_scores_is_exact():
    y, score = [0, 0, 0, 1, 0, 1, 1, 1], [0.1] * 4 + [0.6] * 4
    ax = binary_report(y, score, 0.5, [1] * 7 + [5]).plot("calibration", ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.6, 7 / 8], [0.1, 1 / 4]])


def test_calibration_zooms_in_on_a_rare_class_while_every_curve_allows():
    (y, p), ax = draw(5000), Figure().subplots()
    binary_report(y & (np.arange(5000) % 20 == 0), p / 20).plot("calibration", ax=ax)
    assert p.mean() / 20 < ax.get_xlim()[1] < 0.2
    binary_report(y, p).plot("calibration", ax=ax)
    assert ax.get_xlim()[1] > 1


def test_undefined_panels_say_why():
    axes = binary_report([0, 0], [-1, np.inf]).plot(ax=Figure().subplots(2, 2)).ravel()
    assert "one class" in texts(axes[1])[0]
    assert "no row is positive" in texts(axes[2])[0]
    assert "not probabilities" in texts(axes[3])[0]
    axes = binary_report([1], [0.5]).plot(ax=Figure().subplots(2, 2)).ravel()
    assert axes[3].lines[1].get_xydata().tolist() == [[0.5, 1]]


def test_labels_are_not_read_as_mathematics():
    y, p = draw(100)
    y, figure = np.where(y, r"$\nonsense$", "$a^$"), Figure()
    *four, fifth = figure.subplots(1, 5)
    binary_report(y, p, pos_label=r"$\nonsense$").plot(ax=four, label=r"_$\model$")
    threshold_table(y, p, pos_label=r"$\nonsense$").plot(ax=fifth)
    figure.savefig(io.BytesIO(), dpi=20)
    assert "model" in four[1].get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize("thresholds", [None, [0.5, 0.1, 0.3]])
def test_the_table_draws_true_rates(thresholds):
    y, p = draw(20_000)
    ax = threshold_table(y, p, thresholds).plot("recall", ax=Figure().subplots())
    at, recall = ax.lines[0].get_data()
    assert len(at) <= 4000
    assert (np.diff(at) > 0).all()
    np.testing.assert_allclose(recall, (p[y] >= at[:, None]).mean(axis=1))


def test_without_ax_a_figure_is_made():
    matplotlib.use("Agg")
    from matplotlib import pyplot

    y, p = draw(50)
    assert binary_report(y, p).plot().shape == (2, 2)
    assert len(threshold_table(y, p).plot().lines) == 4
    pyplot.close("all")


def test_errors(monkeypatch):
    report = binary_report(*draw(50))
    with pytest.raises(ValueError, match="ax has 1 axes"):
        report.plot(ax=Figure().subplots())
    with pytest.raises(ValueError, match="'kind' parameter"):
        report.plot("lift")
    with pytest.raises(ValueError, match="'metrics' parameter"):
        threshold_table(*draw(50)).plot(["recall", "lift"])
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "weald\[plot\]"'):
        report.plot()
