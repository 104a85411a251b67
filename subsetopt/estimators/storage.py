"""A saved model as an estimator again."""

from __future__ import annotations

import os
from typing import Any

from sklearn.pipeline import make_pipeline

from subsetopt.errors import InputError
from subsetopt.estimators.catalogue import CLASSES
from subsetopt.saved import damaged, read_saved


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved model. No code is run.

    Parameters
    ----------
    path : a file written by `save` or `--save`

    Returns
    -------
    A fitted estimator, or a pipeline of `QuadraticTerms` and one.

    Examples
    --------
    >>> import tempfile
    >>> from subsetopt import BestSubset
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     BestSubset(k=1).fit([[0, 1], [1, 1], [2, 0]], [1, 3, 5]).save(f"{folder}/model.json")
    ...     load(f"{folder}/model.json").predict([[3, 0]]).round(6)
    array([7.])
    """
    saved = read_saved(path)
    try:
        model = CLASSES[saved.predictor.method](**saved.parameters)
        if saved.predictor.loss.classifies != model.classifies:
            raise TypeError("the method does not take its loss")
        model.loss_function()
    except (KeyError, TypeError, InputError) as error:
        raise damaged(path, error) from error
    model._set_model(saved.predictor)
    vars(model).update({f"{name}_": value for name, value in saved.figures.items()})
    if saved.certificate:
        model.certificate_ = saved.certificate
    return make_pipeline(saved.expansion, model) if saved.expansion else model
