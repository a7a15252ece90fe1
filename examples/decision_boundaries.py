"""Draws five classifiers' decision boundaries side by side, to the file given or boundaries.png."""

import sys

from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from weald import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier

MODELS = {
    "Logistic regression": LogisticRegression(),
    "With cubic features": make_pipeline(PolynomialFeatures(3), LogisticRegression(C=100)),
    "Tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "Forest": RandomForestClassifier(random_state=0),
    "Nearest neighbours": KNeighborsClassifier(15),
}

X, X_test, y, y_test = train_test_split(*make_moons(600, noise=0.3, random_state=0), random_state=0)
figure = Figure(figsize=(16, 3.6), layout="constrained")
for axes, (name, model) in zip(figure.subplots(1, len(MODELS)), MODELS.items(), strict=True):
    DecisionBoundaryDisplay.from_estimator(
        model.fit(X, y),
        X,
        response_method="predict_proba",
        cmap="RdBu",
        alpha=0.6,
        eps=0.3,
        ax=axes,
    )
    axes.scatter(*X.T, c=y, cmap="RdBu", edgecolors="white", linewidths=0.4, s=14)
    axes.set(title=f"{name}: {model.score(X_test, y_test):.0%} right", xticks=[], yticks=[])

path = sys.argv[1] if len(sys.argv) > 1 else "boundaries.png"
figure.savefig(path)
print("Wrote", path)
