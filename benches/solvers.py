"""Time to within 1e-4 of the same minimum (2e-3 for the hinge), on generated data.

linclass is timed over HTTP, from posting the job to its stored model. scikit-learn and LIBLINEAR are timed in memory.
Each side gets the loosest of its tolerances that is accurate enough.
"""

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from liblinear import liblinearutil
from scipy.special import logsumexp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from service import Service, linclass, timed

Sample = tuple[Any, np.ndarray]
Fit = Callable[[float], tuple[np.ndarray, np.ndarray]]
TOLERANCES = [1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6]


def correlated(rows: int, width: int, classes: int) -> Sample:
    rng = np.random.default_rng(1)
    latent = rng.standard_normal((rows, width), dtype=np.float32)
    mixing = np.linalg.qr(rng.standard_normal((width, width)))[0] * np.logspace(0, -1.3, width)[:, None]
    scores = latent @ rng.standard_normal((width, classes)) * 2 / width**0.5 + rng.gumbel(size=(rows, classes))
    return latent @ mixing.astype(np.float32), scores.argmax(axis=1)


def documents(rows: int, length: int, width: int, classes: int) -> Sample:
    """TF-IDF of words that follow Zipf's law, a tenth of which speak for some class."""
    rng = np.random.default_rng(1)
    words = (width ** rng.random(rows * length)).astype(np.int32) - 1
    counts = sp.csr_matrix((np.ones(len(words), np.float32), (np.arange(rows, dtype=np.int32).repeat(length), words)))
    x = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    truth = rng.standard_normal((x.shape[1], classes)) * (rng.random((x.shape[1], classes)) < 0.1)
    return x, (12 * (x @ truth) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


@dataclass(frozen=True)
class Case:
    load: Callable[[], Sample]
    strength: float
    # scikit-learn's solvers by name, and LIBLINEAR's by number.
    peers: tuple[str | int, ...]
    loss: str = "logistic"
    l1_ratio: float = 0.0
    # LIBLINEAR would penalise a bias.
    bias: bool = True

    def cost(self, x: Any, y: np.ndarray, w: np.ndarray, b: np.ndarray) -> float:
        w = np.atleast_2d(w).astype(np.float64)
        scores = np.vstack([x[start : start + 8192] @ w.T for start in range(0, len(y), 8192)]) + b
        margins = (2.0 * y - 1) * scores[:, 0]
        if len(w) > 1:
            losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        else:
            losses = np.maximum(0, 1 - margins) if self.loss == "hinge" else np.logaddexp(0, -margins)
        return float(losses.mean() + self.strength * (self.l1_ratio * abs(w) + (1 - self.l1_ratio) / 2 * w**2).sum())


LONG_TEXTS = partial(documents, 30_000, 300, 300_000, 2)
CASES = {
    "tall": Case(partial(correlated, 1_000_000, 80, 2), 1e-6, ("newton-cholesky", "lbfgs")),
    "tall-tenth": Case(partial(correlated, 100_000, 80, 2), 1e-5, ("newton-cholesky", "lbfgs")),
    "dense-20-classes": Case(partial(correlated, 50_000, 300, 20), 1e-5, ("newton-cg", "lbfgs")),
    "dense-lasso": Case(partial(correlated, 100_000, 300, 2), 3e-4, (6,), l1_ratio=1, bias=False),
    "text-40-classes": Case(partial(documents, 20_000, 20, 20_000, 40), 1e-5, ("newton-cg", "lbfgs")),
    "text-logistic": Case(LONG_TEXTS, 4e-6, (7, 0), bias=False),
    "text-lasso": Case(LONG_TEXTS, 3e-5, (6,), l1_ratio=1, bias=False),
    "text-hinge": Case(LONG_TEXTS, 4e-5, (3,), loss="hinge", bias=False),
}


def peer(solver: str | int, case: Case, x: Any, y: np.ndarray) -> Fit:
    c = 1 / (case.strength * len(y))
    rows = None if isinstance(solver, str) else liblinearutil.problem(2.0 * y - 1, sp.csr_matrix(x, dtype=np.float64))

    def fit(tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        if rows is None:
            model = LogisticRegression(solver=solver, C=c, tol=tolerance, max_iter=10_000).fit(x, y)
            return model.coef_, model.intercept_
        # Its dual solvers' tolerances are on a larger scale.
        model = liblinearutil.train(rows, f"-s {solver} -c {c} -e {tolerance * (30 if solver in (3, 7) else 1)} -q")
        return np.ctypeslib.as_array(model.w, (x.shape[1],)) * model.get_labels()[0], np.zeros(1)

    return fit


def race(name: str, case: Case, service: Service) -> str:
    x, y = case.load()
    dataset = service.upload_matrix(x, y)
    spec = {field: getattr(case, field) for field in ("loss", "strength", "l1_ratio", "bias")}
    train = partial(service.train, dataset, standardize=False, validation={"method": "none"}, **spec)

    def cost_of(model: str) -> float:
        weights = service.send("GET", f"models/{model}/weights").json()
        return case.cost(x, y, np.array(weights["weights"]), np.array(weights["bias"]))

    service.peak_megabytes()
    best = train(tolerance=1e-6)
    peak, goal = service.peak_megabytes(), cost_of(best) * (1 + (2e-3 if case.loss == "hinge" else 1e-4))

    def seconds(fit: Callable[[float], Any], cost: Callable[[Any], float]) -> float:
        tolerance = next((tolerance for tolerance in TOLERANCES if cost(fit(tolerance)) <= goal), None)
        return timed(lambda: fit(tolerance))[0] if tolerance else math.inf

    ours = seconds(lambda tolerance: train(tolerance=tolerance), cost_of)
    times = {solver: seconds(peer(solver, case, x, y), lambda found: case.cost(x, y, *found)) for solver in case.peers}
    solver = min(times, key=times.__getitem__)
    rival = f"scikit-learn {solver}" if isinstance(solver, str) else f"LIBLINEAR -s {solver}"
    size = (8 * x.nnz if sp.issparse(x) else x.nbytes) / 1e6
    shape = f"{x.shape[0]:,} × {x.shape[1]:,}"
    theirs = f"{rival}, {times[solver]:.2f} s | {times[solver] / ours:.1f}×"
    return f"| {name} | {shape} | {ours:.2f} s | {theirs} | {peak:.0f} / {size:.0f} MB |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or CASES:
        with linclass() as service:
            print(race(name, CASES[name], service), flush=True)
