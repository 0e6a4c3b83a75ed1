"""Makes up the support tickets in tickets.csv and new-tickets.csv. Some are too vague to route, as real ones are."""

import csv
import random
from pathlib import Path

PROBLEMS = {
    "billing": [
        *["I was charged twice for my {thing}", "the invoice shows the wrong VAT", "my card was declined"],
        *["the discount code was not applied", "why did the price go up", "I need a receipt for the {thing}"],
    ],
    "delivery": [
        *["my {thing} has not arrived", "the tracking number does not work", "the courier left it next door"],
        *["the parcel is a week late", "can you ship the {thing} to another address", "when will my order be sent"],
    ],
    "returns": [
        *["I want to send the {thing} back", "the {thing} is the wrong size", "how do I get a return label"],
        *["the {thing} was broken in the box", "can I exchange it for another colour", "it is not like the picture"],
    ],
    "account": [
        *["I cannot log in", "the password reset mail never comes", "please delete my profile"],
        *["how do I change my email", "I lost the phone with my login codes", "stop sending me newsletters"],
    ],
}
VAGUE = ["there is a problem with my {thing}", "nobody has answered me", "something is wrong with my order"]
THINGS = ["lamp", "jacket", "kettle", "desk", "pair of boots", "blanket"]
OPENINGS = ["", "", "Hello, ", "Hi there, ", "Urgent: ", "Good morning, ", "Sorry to bother you but "]
CLOSINGS = ["", ".", ". Thanks", ". Please help", ". What should I do?", ". This is the second time"]


def ticket(rng: random.Random) -> tuple[str, str]:
    team = rng.choice(list(PROBLEMS))
    problem = rng.choice(VAGUE if rng.random() < 0.15 else PROBLEMS[team]).format(thing=rng.choice(THINGS))
    text = rng.choice(OPENINGS) + problem + rng.choice(CLOSINGS)
    return text[0].upper() + text[1:], team


if __name__ == "__main__":
    rng = random.Random(1)
    for name, count in [("tickets.csv", 600), ("new-tickets.csv", 200)]:
        with Path(__file__).with_name(name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("text", "team"), *(ticket(rng) for _ in range(count))])
