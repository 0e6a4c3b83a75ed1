"""Embeds one column of a CSV file with all-MiniLM-L6-v2, and saves the vectors and the other columns as an .npz file.

python examples/embed.py examples/tickets.csv text tickets.npz
"""

import csv
import sys
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def one(text: str) -> Any:
        ids = np.array([tokenizer.encode(text, padding=None).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = network.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return np.array([one(text) for text in texts])


if __name__ == "__main__":
    source, column, target = sys.argv[1:]
    with open(source, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    others: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0] if name != column}
    np.savez(target, embedding=embed([row[column] for row in rows]), **others)
