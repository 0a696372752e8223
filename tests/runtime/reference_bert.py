"""Runs in PyTorch's environment: what Transformers gives for a JSON file of texts or pairs."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer


def logits(folder, pairs):
    tokenize = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    return [model(**tokenize(*pair, return_tensors="pt")).logits.item() for pair in pairs]


def vectors(folder, texts):
    tokenize, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    states = (model(**tokenize(text, return_tensors="pt")).last_hidden_state for text in texts)
    return [torch.nn.functional.normalize(each.mean(1))[0].tolist() for each in states]


with torch.no_grad():
    asked = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps({name: globals()[name](*arguments) for name, arguments in asked.items()}))
