"""A batched PyTorch adapter: it embeds the question and each utterance, and answers with the nearest."""

from collections.abc import Sequence

import torch
from transformers import AutoModel, AutoTokenizer

from dqbench import Prediction, Query


class Retriever:
    """`--set name=...` and `--set batch_size=...` arrive as arguments, and so does `--device`."""

    def __init__(self, name: str = "sentence-transformers/all-MiniLM-L6-v2", batch_size: int = 32, device: str = "cpu"):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModel.from_pretrained(name).to(device).eval()
        self.batch_size = batch_size
        self.details = {"backbone": name}  # printed and saved with each result

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        # Questions share dialogues, so embed each distinct text once.
        texts = {str(u) for query in queries for u in query.dialogue.utterances} | {q.question for q in queries}
        vectors = self.embed(sorted(texts, key=lambda text: (len(text), text)))
        predictions = []
        for query in queries:
            utterances = query.dialogue.utterances
            similarity = torch.stack([vectors[str(u)] for u in utterances]) @ vectors[query.question]
            best = int(similarity.argmax())
            predictions.append(Prediction(utterances[best].text, utterance=best, start=0))
        return predictions

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> dict[str, torch.Tensor]:
        vectors = {}
        for first in range(0, len(texts), self.batch_size):
            batch = texts[first : first + self.batch_size]
            inputs = self.tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(self.model.device)
            states = self.model(**inputs).last_hidden_state
            total = (states * inputs.attention_mask[..., None]).sum(1)  # padding must not count
            vectors.update(zip(batch, torch.nn.functional.normalize(total), strict=True))
        return vectors
