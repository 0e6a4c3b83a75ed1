"""Writes the minima that tests/numeric holds the solver to, as cvxpy and Clarabel find them.

optima.json has every loss and penalty on small data, and tall_hinge_optima.json has the hinge on tall categorical data.
nonnegative_optima.json holds every other weight to one sign, as `monotone` does.

Needs cvxpy, numpy and scipy. The data is not stored: tests/numeric/data.rs makes the same from the same generator.
"""

import contextlib
import itertools
import json
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

MASK = 2**64 - 1
# Rows, dense columns, categories' levels, sparse width, sparse values a row.
SHAPES: dict[str, tuple[int, int, list[int], int, int]] = {
    "dense": (240, 7, [], 0, 0),
    "categorical": (300, 0, [3, 5, 4], 0, 0),
    "sparse": (300, 0, [], 14, 4),
    "mixed": (360, 3, [4], 9, 2),
    "wide": (200, 0, [], 1500, 25),
}
TALL_SHAPES: dict[str, tuple[int, int, list[int], int, int]] = {
    "tall_categorical": (6000, 0, [3, 12, 40, 150], 0, 0),
    "tall_mixed": (6000, 10, [6, 100], 0, 0),
}
# The strength and the l1_ratio of each penalty.
TALL_PENALTIES = [(3e-4, 0.0), (1e-5, 0.0), (2e-4, 1.0)]
PENALTIES = {"none": (0.0, 0.0), "l2": (0.01, 0.0), "l1": (0.004, 1.0), "elastic": (0.008, 0.5)}
LOSSES = ["logistic", "softmax", "hinge", "squared_hinge", "square"]


class Draws:
    """SplitMix64, giving multiples of 1/1024 so that every value is exact in any precision."""

    def __init__(self, seed: int) -> None:
        self.state = seed

    def below(self, limit: int) -> int:
        self.state = (self.state + 0x9E3779B97F4A7C15) & MASK
        z = ((self.state ^ (self.state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
        return (z ^ (z >> 31)) % limit

    def signed(self) -> float:
        return (self.below(2049) - 1024) / 1024


Data = tuple[np.ndarray, np.ndarray, np.ndarray]


def make_data(shape: str, classes: int, seed: int) -> Data:
    rows, dense, levels, width, filled = (SHAPES | TALL_SHAPES)[shape]
    draws = Draws(seed)
    x = np.zeros((rows, dense + sum(levels) + width))
    truth = np.array([[draws.signed() for _ in range(classes)] for _ in range(x.shape[1])])
    labels, weights = np.zeros(rows, int), np.zeros(rows)
    for row in range(rows):
        shared = draws.signed()
        x[row, :dense] = [shared + draws.signed() + column / 4 for column in range(dense)]
        start = dense
        for count in levels:
            x[row, start + draws.below(count)] = 1
            start += count
        for part in range(filled):
            position = part * (width // filled) + draws.below(width // filled)
            x[row, start + position] = draws.signed()
        # A third of the labels are random, so that no class can be separated.
        labels[row] = draws.below(classes) if draws.below(3) == 0 else np.argmax(x[row] @ truth)
        weights[row] = 1 + draws.below(3)
    return x, labels, weights


def row_losses(loss: str, scores: Any, labels: np.ndarray, classes: int) -> Any:
    if scores.shape[1] == 1:
        z, t = scores[:, 0], 2.0 * labels - 1
        shortfall = cp.pos(1 - cp.multiply(t, z))
        return {
            "logistic": cp.logistic(-cp.multiply(t, z)),
            "hinge": shortfall,
            "squared_hinge": cp.square(shortfall),
            "square": cp.square(z - labels) / 2,
        }[loss]
    own = np.eye(classes)[labels]
    true_score = cp.sum(cp.multiply(own, scores), axis=1, keepdims=True)
    shortfalls = cp.pos(cp.multiply(1 - own, scores - true_score @ np.ones((1, classes)) + 1))
    return {
        "softmax": cp.log_sum_exp(scores, axis=1) - true_score[:, 0],
        "hinge": cp.sum(shortfalls, axis=1),
        "squared_hinge": cp.sum(cp.square(shortfalls), axis=1),
        "square": cp.sum(cp.square(scores - own), axis=1) / 2,
    }[loss]


def minimum(
    data: Data, classes: int, loss: str, penalty: tuple[float, float], bias: bool, nonnegative: bool = False
) -> float:
    x, labels, weights = data
    strength, l1_ratio = penalty
    outputs = 1 if classes == 2 and loss != "softmax" else classes
    w, b = cp.Variable((x.shape[1], outputs)), cp.Variable((1, outputs))
    scores = sp.csr_matrix(x) @ w + (np.ones((len(x), 1)) @ b if bias else 0)
    cost = weights @ row_losses(loss, scores, labels, classes) / weights.sum()
    if strength * l1_ratio:
        cost += strength * l1_ratio * cp.sum(cp.abs(w))
    if strength * (1 - l1_ratio):
        cost += strength * (1 - l1_ratio) / 2 * cp.sum_squares(w)
    # Of two outputs, the first is held to the other sign.
    signs = np.diag([-1, 1][-outputs:])
    problem = cp.Problem(cp.Minimize(cost), [w[1::2] @ signs >= 0] if nonnegative else [])
    # An interior-point method can stall just short; shorter steps get it there.
    for step in [0.99, 0.9, 0.8, 0.7, 0.6, 0.5]:
        with contextlib.suppress(cp.SolverError):
            problem.solve(solver=cp.CLARABEL, max_step_fraction=step, max_iter=1000)
        if problem.status == cp.OPTIMAL:
            return round(float(cost.value), 11)
    raise RuntimeError(f"{x.shape} {classes} {loss} {penalty}: {problem.status}")


def small_cases() -> list[list[Any]]:
    cases = []
    for shape, classes, loss, penalty, bias in itertools.product(SHAPES, [2, 4], LOSSES, PENALTIES, [True, False]):
        is_repeat = loss == "logistic" and classes > 2
        has_no_minimum = shape == "wide" and penalty == "none"
        if is_repeat or has_no_minimum or (not bias and shape not in ("mixed", "wide")):
            continue
        strength, l1_ratio = PENALTIES[penalty]
        cost = minimum(make_data(shape, classes, seed=classes), classes, loss, (strength, l1_ratio), bias)
        cases.append([shape, classes, loss, strength, l1_ratio, bias, cost])
    return cases


def nonnegative_cases() -> list[list[Any]]:
    cases = []
    for shape, loss, penalty in itertools.product(["mixed", "sparse", "wide"], LOSSES, PENALTIES.values()):
        if shape == "wide" and penalty == PENALTIES["none"]:
            continue
        cost = minimum(make_data(shape, 2, seed=2), 2, loss, penalty, bias=shape != "sparse", nonnegative=True)
        cases.append([shape, 2, loss, *penalty, shape != "sparse", cost])
    return cases


def tall_hinge_cases() -> list[list[Any]]:
    cases = []
    settings = itertools.product(TALL_SHAPES, [2, 3], TALL_PENALTIES, [True, False])
    for seed, (shape, classes, penalty, bias) in enumerate(settings):
        cost = minimum(make_data(shape, classes, seed), classes, "hinge", penalty, bias)
        cases.append([shape, classes, seed, *penalty, bias, cost])
    return cases


def write(name: str, cases: list[list[Any]]) -> None:
    target = Path(__file__).parent.parent / "tests/numeric" / name
    target.write_text("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n")


def main() -> None:
    write("optima.json", small_cases())
    write("nonnegative_optima.json", nonnegative_cases())
    write("tall_hinge_optima.json", tall_hinge_cases())


if __name__ == "__main__":
    main()
