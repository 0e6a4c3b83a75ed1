"""Effects as a reader would use them, and monotone fits against cvxpy."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest


def cells(rows, column):
    """A column, or a part of a time, spelt as the effects spell it."""
    name, _, part = column.partition(":")
    if part:
        time = rows[name].dt
        return {"month": time.month, "weekday": time.day_name().str[:3], "hour": time.hour}[part].map(
            lambda value: value if isinstance(value, str) else str(int(value)), na_action="ignore"
        )
    if rows[name].dtype.kind == "M":
        return (rows[name] - pd.Timestamp(0)).dt.total_seconds()
    return rows[name].map(str) if rows[name].dtype == bool else rows[name]


def on_curve(item, rows):
    x = cells(rows, item["columns"][0]).to_numpy(float)
    values, effects = np.array([[point["value"], point["effect"]] for point in item["points"]]).T
    inside = np.interp(x, values, effects) + item["slope_outside"] * (x - x.clip(values[0], values[-1]))
    return np.where(np.isnan(x), item["missing"]["effect"], inside)


def at_levels(item, rows):
    known = {level["level"].lower(): level["effect"] for level in item["levels"]}
    return [
        item["missing"]["effect"] if pd.isna(cell) else known.get(cell.lower(), item["other"]["effect"])
        for cell in cells(rows, item["columns"][0])
    ]


def holds(value, cell):
    if value is None or pd.isna(cell):
        return value is None and pd.isna(cell)
    if isinstance(value, str):
        return value.lower() == cell.lower()
    return (value["from"] is None or value["from"] <= cell) and (value["below"] is None or cell < value["below"])


def in_table(item, rows):
    def indices(axis):
        values = list(enumerate(axis["values"]))
        return [next((at for at, value in values if holds(value, cell)), -1) for cell in cells(rows, axis["column"])]

    known = {tuple(cell["at"]): cell["effect"] for cell in item["cells"]}
    return [known.get(at, item["other"]["effect"]) for at in zip(*map(indices, item["axes"]), strict=True)]


def test_the_base_and_the_effects_add_up_to_the_score(service, case):
    model, rows, *_ = case
    rows = rows.copy()
    rows.loc[:1, "age"] = [-500, 500]
    card = service.send("GET", f"models/{model}").json()
    predictions = service.send("POST", f"models/{model}/predict?explain=1", data=rows.to_csv(index=False)).json()
    scores = np.array([row["score"] for row in predictions["predictions"]])
    totals = []
    for label in card["classes"] if len(card["classes"]) > 2 else [None]:
        effects = service.send("GET", f"models/{model}/effects", params={"class": label}).json()
        read = {"curve": on_curve, "levels": at_levels, "table": in_table}
        totals.append(effects["base"] + np.sum([read[item["type"]](item, rows) for item in effects["items"]], axis=0))
        for item in effects["items"]:
            listed = item.get("points", []) + item.get("levels", []) + item.get("cells", [])
            assert (
                sum(each["rows"] for each in listed + [item[key] for key in ("missing", "other") if key in item])
                == 3000
            )
    # A row's explanation is of one class's score.
    assert np.abs(np.array(totals) - scores).min(axis=0).max() < 1e-9


def test_a_default_job_gives_the_exports_curves_and_interactions_to_carry(service, case):
    model, *_ = case
    kinds = {item["type"] for item in service.send("GET", f"models/{model}/effects").json()["items"]}
    assert ("table" in kinds) == (model.split("@")[0] not in ("unpenalised", "label-only"))


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_monotone_fit_is_the_constrained_minimum(service, loss, l1_ratio):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(1500, 3)).round(4), columns=["up", "down", "free"])
    table["y"] = (table.up + np.sin(3 * table.up) + table.down**2 / 2 - table.free > rng.logistic(size=1500)) * 1
    signs, strength = {"up": 1, "down": -1}, 1e-3
    monotone = {"up": "increasing", "down": "decreasing"}
    model = service.train(table, loss=loss, strength=strength, l1_ratio=l1_ratio, bins=8, monotone=monotone)

    # The features are those of docs/mathematics.md: each number, and steps between its knots or hats on them.
    names = service.send("GET", f"models/{model}/weights").json()["features"]
    columns, held = [], []
    for name, x in table.drop(columns="y").items():
        knots = [float(feature.split("@")[1]) for feature in names if feature.startswith(f"{name}@")]
        heights = np.tri(len(knots))[:, 1:] if name in signs else np.eye(len(knots))
        own = [(x - x.mean()) / x.std(ddof=0), *(np.interp(x, knots, height) for height in heights.T)]
        columns += [signs.get(name, 1) * column for column in own]
        held += [name in signs] * len(own)
    w, b = cp.Variable(len(columns)), cp.Variable()
    margins = cp.multiply(2 * table.y.to_numpy() - 1, np.array(columns).T @ w + b)
    losses = cp.logistic(-margins) if loss == "logistic" else cp.pos(1 - margins)
    penalty = l1_ratio * cp.norm1(w) + (1 - l1_ratio) / 2 * cp.sum_squares(w)
    cost = cp.Minimize(cp.mean(losses) + strength * penalty)
    free = cp.Problem(cost).solve(solver=cp.CLARABEL)
    constrained = cp.Problem(cost, [w[np.flatnonzero(held)] >= 0]).solve(solver=cp.CLARABEL)

    fit = service.send("GET", f"models/{model}").json()["fit"]
    assert fit["converged"] and free < 0.99 * constrained
    assert fit["cost"] == pytest.approx(constrained, rel=2e-5)
