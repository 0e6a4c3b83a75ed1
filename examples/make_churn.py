"""Writes churn.csv, the README's example: 1,000 made-up subscribers."""

import csv
import math
import random
from pathlib import Path

CONTRACTS = {"monthly": 1.0, "one year": -0.6, "two years": -1.6}
PLANS = {"basic": 25.0, "plus": 55.0, "premium": 90.0}


def subscriber(number: int, rng: random.Random) -> dict[str, object]:
    contract = rng.choices(list(CONTRACTS), weights=[5, 3, 2])[0]
    plan = rng.choice(list(PLANS))
    tenure = min(72, 1 + int(rng.expovariate(1 / 24)))
    charge = PLANS[plan] + rng.gauss(0, 6)
    support_calls = int(rng.expovariate(1 / 1.8))
    autopay = rng.random() < 0.55
    log_odds = -1.6 + CONTRACTS[contract] - 0.04 * tenure + 0.02 * charge + 0.35 * support_calls - 0.7 * autopay
    return {
        "customer_id": f"C{number:05}",
        "tenure": tenure,
        "contract": contract,
        "plan": plan,
        "monthly_charge": f"{charge:.2f}" if rng.random() > 0.03 else "",
        "support_calls": support_calls,
        "autopay": str(autopay).lower(),
        "churned": "yes" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "no",
    }


def main() -> None:
    rng = random.Random(1)
    rows = [subscriber(number, rng) for number in range(1, 1001)]
    with Path(__file__).with_name("churn.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
