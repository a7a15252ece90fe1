"""An ensemble's trees as estimators of their own, and base estimators that are not trees."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn, Self, TypeVar, cast

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags

from .. import tree
from .._base import Data, Estimator
from .._input import Array, targets
from .._params import ARRAY
from ..tree._estimators import BaseTree
from ._intervals import Intervals

Method = TypeVar("Method", bound=Callable[..., Any])


class Members(list[Any]):
    """A list that refuses changes, since they would not reach the ensemble."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("estimators_ cannot be changed. Copy it with list(), or use warm_start.")

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Indexable:
    """As in scikit-learn, an ensemble is a sequence of its `estimators_`."""

    @property
    def estimators_(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        yield from self.estimators_

    def __bool__(self) -> bool:
        return True


def templates(ensemble: Any, template: BaseTree, n_trees: int) -> list[BaseTree]:
    """For each tree, the parameters that it was grown with, which a warm start may change."""
    earlier = ensemble._templates[: ensemble._model.n_trees] if ensemble._continues() else []
    return [*earlier, *[template] * (n_trees - len(earlier))]


def members(ensemble: Any, classes: list[Array], features: Any = None) -> Members:
    """Each of the ensemble's trees as an estimator, on its own `features` or all."""
    model, made = ensemble._model, []
    for index, own in enumerate(features or [None] * model.n_trees):
        member = copy.copy(ensemble._templates[index])
        member.random_state = (ensemble._seed + index) % 2**32
        layout = ensemble._layout.of_member(own)
        made.append(member._become(model.member(index, own), layout, classes))
    return Members(made)


def delegated(method: Method) -> Method:
    """Pass a call on to scikit-learn's ensemble, where that did the fit."""

    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "_delegate" not in self.__dict__:
            return method(self, *args, **kwargs)
        theirs = getattr(self._delegate, method.__name__)
        return theirs(*args, **kwargs) if callable(theirs) else theirs

    return cast(Method, call)


class OverEstimator(Indexable, Estimator):
    """Runs natively if `estimator` is a tree, and otherwise as scikit-learn's own class."""

    _default_tree: ClassVar[Callable[[], BaseTree]]

    def _base(self) -> Any:
        return type(self)._default_tree() if self.estimator is None else self.estimator

    def _tree(self) -> BaseTree | None:
        """`estimator` as one of weald's trees. A subclass may behave otherwise, so it is not."""
        base = self._base()
        kind = type(base)
        if kind.__name__ not in tree.__all__ or not kind.__module__.startswith(
            ("sklearn.", "weald.")
        ):
            return None
        if isinstance(base, ClassifierMixin) != isinstance(self, ClassifierMixin):
            return None
        ours: BaseTree = getattr(tree, kind.__name__)(**base.get_params())
        return ours

    def _read_for(self, base: BaseTree, X: Any, y: Any, sample_weight: Any) -> tuple[Data, Any]:
        """The data, and the tree's own weight for each class or else False."""
        base._check_params()
        data = self._read(X, y, sample_weight, also_categorical=base.categorical_features)
        class_weight, weights = base._class_weight(), data.training.weights
        if class_weight is None:
            return data, False
        single = class_weight[0] if isinstance(class_weight, list) else class_weight
        sizes = None if weights is None else weights > 0
        return data, targets.weigh_classes(single, data.training.y[:, 0], data.classes[0], sizes)

    def _namesake(self) -> Any:
        import sklearn.ensemble

        name = next(
            kind.__name__ for kind in type(self).__mro__ if kind.__module__.startswith("weald.")
        )
        theirs = getattr(sklearn.ensemble, name)()
        ours = {
            key: value for key, value in self.get_params(deep=False).items() if value is not None
        }
        return theirs.set_params(**{key: ours[key] for key in theirs.get_params() if key in ours})

    def _fit_delegate(self, X: Any, y: Any, **params: Any) -> Self:
        self._check_params()
        if ARRAY.admits(self.categorical_features):
            raise ValueError("categorical_features needs a tree as estimator. Encode the columns.")
        theirs = self._namesake()
        if getattr(self, "warm_start", False) and "_delegate" in self.__dict__:
            theirs.__dict__ = self._delegate.__dict__ | theirs.get_params(deep=False)
        params = {key: value for key, value in params.items() if value is not None}
        # Weights that come from class_weight alone are no metadata that anyone must ask for.
        routing = None if params or self._class_weight() is None else False
        if self._class_weight() is not None:
            columns = targets.read_columns(y, len(np.atleast_1d(y)), False, False)
            weights = targets.read_weights(params.get("sample_weight"), len(columns))
            params["sample_weight"] = self._weigh(*targets.read_labels(columns, None), weights)
        with config_context(enable_metadata_routing=routing):
            theirs.fit(X, y, **params)
        names = (
            name for name in vars(theirs) if name.endswith("_") and not hasattr(type(self), name)
        )
        fitted = {name: getattr(theirs, name) for name in names} | {"_delegate": theirs}
        if isinstance(self, Intervals):
            fitted["_trained_on"] = self._marks_of_delegate(np.asarray(y))
        self._replace_fit(fitted)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self._base(), "__sklearn_tags__") and self._tree() is None:
            tags.input_tags = get_tags(self._namesake()).input_tags
        return tags
