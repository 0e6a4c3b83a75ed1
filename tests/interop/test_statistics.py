"""Metrics against scikit-learn, and coefficients against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression


def coarse_table(classes, seed):
    """Few distinct rows, so that scores tie."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"a": rng.integers(0, 6, 900), "g": rng.choice(list("pqr"), 900), "w": rng.integers(1, 9, 900) / 4}
    )
    noisy = table.a + 2 * (table.g == "q") + rng.logistic(size=900)
    return table.assign(y=np.digitize(noisy, np.linspace(1, 6, classes + 1)[1:-1]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_metrics(service, classes, weighted):
    model, test = service.train(coarse_table(classes, 1), exclude=["w"]), coarse_table(classes, 2)
    labels, p = service.predict(model, test)
    reply = service.send(
        "POST", f"models/{model}/evaluate", params={"weight": "w"} if weighted else {}, data=test.to_csv(index=False)
    )
    found, y, w = reply.json()["metrics"], test.y, {"sample_weight": test.w if weighted else None}
    ranked = (y, p[:, 1]) if classes == 2 else (np.eye(classes)[y], p)
    expected = {
        "accuracy": sk.accuracy_score(y, labels, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, labels, **w),
        "log_loss": sk.log_loss(y, p, **w),
        "brier": sk.brier_score_loss(y, p, **w),
        "roc_auc": sk.roc_auc_score(*ranked, **w),
        "average_precision": sk.average_precision_score(*ranked, **w),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    groups = {"binary" if classes == 2 else "macro": [found], "weighted": [found["weighted"]], None: found["per_class"]}
    for average, figures in groups.items():
        wanted = sk.precision_recall_fscore_support(y, labels, average=average, zero_division=0, **w)[:3]
        np.testing.assert_allclose(
            [[each[name] for each in figures] for name in ["precision", "recall", "f1"]], np.reshape(wanted, (3, -1))
        )
    np.testing.assert_allclose(found["confusion_matrix"], sk.confusion_matrix(y, labels, **w))
    assert [top["accuracy"] for top in found["top_k"]] == pytest.approx(
        [sk.top_k_accuracy_score(y, p, k=k, **w) for k in range(2, classes)]
    )
    prior = np.tile(np.bincount(y, w["sample_weight"]) / np.bincount(y, w["sample_weight"]).sum(), (len(y), 1))
    assert (found["baseline"]["log_loss"], found["baseline"]["brier"]) == pytest.approx(
        (sk.log_loss(y, prior, **w), sk.brier_score_loss(y, prior, **w))
    )

    if classes == 2:
        curves = found["curves"]
        assert sk.auc(curves["roc"]["false_positive_rate"], curves["roc"]["true_positive_rate"]) == pytest.approx(
            found["roc_auc"]
        )
        for precision, recall, threshold in zip(*curves["precision_recall"].values(), strict=True):
            assert (precision, recall) == pytest.approx(
                sk.precision_recall_fscore_support(y, p[:, 1] >= threshold - 1e-6, average="binary", **w)[:2]
            )
    if classes == 2 and not weighted:
        bins = [[each[name] for each in found["curves"]["calibration"]] for name in ["observed", "predicted"]]
        np.testing.assert_allclose(bins, calibration_curve(y, p[:, 1], n_bins=10), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_coefficients(service, classes):
    table = coarse_table(classes, 1).assign(w=lambda table: 1000 + 50 * table.w)
    found = pd.DataFrame(service.send("GET", f"models/{service.train(table, strength=0)}").json()["coefficients"])
    fit = (smf.logit if classes == 2 else smf.mnlogit)("y ~ a + w + g", table).fit(disp=0, tol=1e-12)
    order = ["a", "w", "g[T.q]", "g[T.r]", "Intercept"]
    assert list(found.feature) == ["a", "w", "g=q", "g=r", "(bias)"] * (classes - 1)
    for name, expected in {
        "estimate": fit.params,
        "standard_error": fit.bse,
        "z": fit.tvalues,
        "odds_ratio": np.exp(fit.params),
    }.items():
        np.testing.assert_allclose(found[name], expected.loc[order].to_numpy().T.ravel(), rtol=1e-4)
    np.testing.assert_allclose(found.p_value, fit.pvalues.loc[order].to_numpy().T.ravel(), atol=1e-6)
    if classes == 2:
        np.testing.assert_allclose(found.confidence_interval.tolist(), fit.conf_int().loc[order], rtol=1e-4)


def test_text_matches_a_tf_idf_pipeline(service):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"W{n}," for n in rng.zipf(1.4, rng.integers(5, 30)) % 900) for _ in range(600)]
    table = pd.DataFrame({"text": texts, "y": [("W3," in text) + ("W1, W2," in text) for text in texts]})
    x = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(texts)
    expected = LogisticRegression(C=1 / (0.001 * 600), tol=1e-10, max_iter=1000).fit(x, table.y).predict_proba(x)
    np.testing.assert_allclose(
        service.predict(service.train(table, strength=0.001, tolerance=1e-8), table)[1], expected, atol=2e-4
    )
