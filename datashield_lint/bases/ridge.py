"""Weighted ridge regression that also predicts each fold from the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Ridge:
    weights: Matrix  # (features, targets)
    bias: Matrix
    held_out: Matrix  # (rows, targets), each by a fit that never saw the row's fold.


def standardise(points: Matrix, emphasis: Matrix | float = 1.0) -> tuple[Matrix, Matrix]:
    """Centre and scale in place, and return the mean and the scale.

    Rows get a mean squared length of 1, which the features share by `emphasis`, of mean 1.
    """
    mean = points.mean(axis=0)
    scale = (points.std(axis=0) + 1e-6) * np.sqrt(np.float32(points.shape[1]) / emphasis)
    points -= mean
    points /= scale
    return mean, scale


def fit_ridge(
    features: Matrix,
    targets: Matrix,
    importance: Matrix,
    folds: NDArray[Any],
    penalty: float,
    emphasis: Matrix | float = 1.0,
) -> Ridge:
    """Features are standardised, so `penalty` is relative to a row's mean squared length."""
    points = np.hstack([features, np.ones((len(features), 1), np.float32)])
    mean, scale = standardise(points[:, :-1], emphasis)
    root: Matrix = np.sqrt(importance)[:, None]
    points *= root
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    solve = _by_rows if len(points) < points.shape[1] else _by_features
    solution, held_out = solve(points, targets * root, members, penalty)
    weights = solution[:-1] / scale[:, None]
    return Ridge(weights, solution[-1] - mean @ weights, np.divide(held_out, root))


def _by_rows(
    points: Matrix, targets: Matrix, folds: list[NDArray[np.intp]], penalty: float
) -> tuple[Matrix, Matrix]:
    """With fewer rows than features, one inverse gives every fold's residuals."""
    inverse = linalg.inv(_with_penalty(points @ points.T, penalty), assume_a="pos")
    dual = inverse @ targets
    held_out = targets.copy()
    for rows in folds:
        held_out[rows] -= _solve(inverse[np.ix_(rows, rows)], dual[rows])
    return points.T @ dual, held_out


def _by_features(
    points: Matrix, targets: Matrix, folds: list[NDArray[np.intp]], penalty: float
) -> tuple[Matrix, Matrix]:
    moments, cross = _with_penalty(points.T @ points, penalty), points.T @ targets
    held_out = np.empty_like(targets)
    for rows in folds:
        part = points[rows]
        held_out[rows] = part @ _solve(moments - part.T @ part, cross - part.T @ targets[rows])
    return _solve(moments, cross), held_out


def _with_penalty(matrix: Matrix, penalty: float) -> Matrix:
    matrix[np.diag_indices_from(matrix)] += penalty
    return matrix


def _solve(matrix: Matrix, right: Matrix) -> Matrix:
    factor = linalg.cho_factor(matrix.T, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right, check_finite=False))
