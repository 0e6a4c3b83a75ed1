"""Writes the retraining guide's made-up subscribers into a folder: a past year, and then four months that drift."""

import csv
import math
import random
import sys
from pathlib import Path

ROWS = 3000
MONTHS = ["past", "january", "february", "march", "april"]
CONTRACTS = {"monthly": 1.0, "one year": -0.6, "two years": -1.6, "weekly": 3.0}


def subscriber(number: int, month: int, rng: random.Random) -> dict[str, object]:
    # From February there is a weekly contract, and prices are higher.
    has_changed = month >= MONTHS.index("february")
    contract = rng.choices(list(CONTRACTS), weights=[5, 3, 2, 4 * has_changed])[0]
    charge = rng.gauss(70 if has_changed else 55, 12)
    tenure = min(72, 1 + int(rng.expovariate(1 / 24)))
    support_calls = int(rng.expovariate(1 / 1.8))
    log_odds = -2.2 + CONTRACTS[contract] - 0.04 * tenure + 0.03 * charge + 0.35 * support_calls
    return {
        "customer_id": f"C{month}{number:05}",
        "tenure": tenure,
        "contract": contract,
        "monthly_charge": f"{charge:.2f}",
        "support_calls": support_calls,
        "churned": "yes" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "no",
    }


def write(path: Path, columns: list[str], rows: list[dict[str, object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    folder, rng = Path(sys.argv[1]), random.Random(1)
    folder.mkdir(parents=True, exist_ok=True)
    for month, name in enumerate(MONTHS):
        rows = [subscriber(number, month, rng) for number in range(ROWS)]
        columns = list(rows[0])
        if name == "past":
            write(folder / "past.csv", columns, rows)
        else:
            write(folder / f"{name}.csv", columns[:-1], rows)
            write(folder / f"{name}-labels.csv", ["customer_id", "churned"], rows)


if __name__ == "__main__":
    main()
