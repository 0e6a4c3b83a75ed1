"""Drift's figures against NumPy's, pandas' and SciPy's."""

import numpy as np
import pandas as pd
import pytest
from conftest import make_table
from scipy.stats import entropy


def shares(values, bins):
    """Counts the values in the report's bins, from their edges and names alone."""

    def is_in(bin):
        if bin.get("name") == "(missing)":
            return values.isna()
        if "name" in bin:
            named = [other["name"] for other in bins]
            return values.notna() & ~values.isin(named) if bin["name"] == "(unseen)" else values == bin["name"]
        return (values >= bin.get("low", -np.inf)) & (values < bin.get("high", np.inf))

    return np.array([is_in(bin).mean() for bin in bins])


@pytest.mark.parametrize("name", ["age", 'net "worth"', "city"])
def test_psi_is_the_symmetric_divergence_of_the_binned_shares(service, name):
    old, new = make_table(3000, 1, ["no", "yes"]), make_table(2000, 2, ["no", "yes"], unseen=True)
    new["age"] = new.age * 0.8 + 5
    new['net "worth"'] += 400
    report = service.send("POST", f"models/{service.train(old)}/drift", data=new.to_csv(index=False).encode()).json()
    column = next(column for column in report["columns"] if column["name"] == name)
    before, after = shares(old[name], column["bins"]), shares(new[name], column["bins"])
    assert before.sum() == pytest.approx(1) and after.sum() == pytest.approx(1)
    np.testing.assert_allclose([[bin["training"], bin["current"]] for bin in column["bins"]], np.c_[before, after])
    before, after = np.maximum(before, 1e-4), np.maximum(after, 1e-4)
    assert column["psi"] == pytest.approx(entropy(before, after) + entropy(after, before), rel=2e-3)
    assert column["drifted"]


def test_psi_is_close_to_that_over_pandas_deciles(service):
    rng = np.random.default_rng(1)
    old = pd.DataFrame({"x": rng.normal(size=8000), "y": rng.random(8000) < 0.5})
    new = pd.DataFrame({"x": rng.normal(0.4, 0.8, size=8000)})
    edges = np.r_[-np.inf, old.x.quantile(np.arange(1, 10) / 10), np.inf]
    before, after = (np.histogram(table.x, edges)[0] / 8000 for table in (old, new))
    report = service.send("POST", f"models/{service.train(old)}/drift", data=new.to_csv(index=False).encode()).json()
    assert report["columns"][0]["psi"] == pytest.approx(((after - before) * np.log(after / before)).sum(), rel=0.02)
