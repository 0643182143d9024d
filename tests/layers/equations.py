"""The papers' equations in plain NumPy, for one image and one caption."""

import numpy as np

from vrcda_tf.runs import weights


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


class Equations:
    def __init__(self, layer):
        self.w = {name: value.numpy().astype(float) for name, value in weights.named(layer).items()}
        self.config = getattr(layer, "config", None)

    def dense(self, name, *inputs):
        return np.concatenate(inputs, -1) @ self.w[f"{name}/kernel"] + self.w.get(f"{name}/bias", 0)

    def attend(self, name, items, *query):
        hidden = np.tanh(self.dense(f"{name}/key", items) + self.dense(f"{name}/query", *query))
        u = hidden @ self.w[f"{name}/energy"][:, 0]
        return softmax(u) @ items, softmax(u), u

    def lstm(self, prefix, x, h, c, extra=0):
        """An LSTM, or an ON-LSTM if it has master gates. Returns h, c and the distance."""
        i, f, candidate, o = np.split(self.dense(f"{prefix}gates", x, h) + extra, 4)
        i, f, distance = sigmoid(i), sigmoid(f), None
        if f"{prefix}masters/kernel" in self.w:
            forget, write = np.split(self.dense(f"{prefix}masters", x, h), 2)
            master_f = np.cumsum(softmax(forget)).repeat(len(h) // len(forget))
            master_i = 1 - np.cumsum(softmax(write)).repeat(len(h) // len(forget))
            omega = master_f * master_i
            f, i, distance = f * omega + master_f - omega, i * omega + master_i - omega, 1 - master_f.mean()
        c = f * c + i * np.tanh(candidate)
        return sigmoid(o) * np.tanh(c), c, distance

    def steps(self, features, draft=None):
        """A generator that is sent each word, and yields the next word's probabilities with the details."""
        features = (features - features.mean(1, keepdims=True)) / np.sqrt(
            features.var(1, keepdims=True) + 1e-6
        )
        regions = np.maximum(self.dense("project", features), 0)
        mean, word = regions.mean(0), 0
        h1 = c1 = att1 = h2 = c2 = att2 = h3 = c3 = np.zeros(self.config.width)
        while True:
            x, previous_h1, details = np.concatenate([self.w["embedding"][word], h2]), h1, {}
            h1, c1, _ = self.lstm("updown/lstm1/", x, h1, c1, self.dense("updown/lstm1_mean", mean))
            if "updown/look/gate/kernel" in self.w:
                gate = self.dense("updown/look/gate", x, previous_h1) + self.dense(
                    "updown/look/gate_mean", mean
                )
                sentinel = sigmoid(gate) * np.tanh(c1)
                key = np.tanh(self.dense("updown/look/sentinel_key", sentinel, h1))
                seen, details["attention"], u = self.attend("updown/look/attend", regions, h1, att1)
                [b] = self.dense("updown/look/sentinel_energy", key)
                readings = {"softmax": softmax(np.append(u, b))[-1], "sigmoid": sigmoid(b)}
                beta = details["beta"] = readings[self.config.beta]
                att1 = beta * sentinel + (1 - beta) * seen
            else:
                att1, details["attention"], _ = self.attend("updown/look/attend", regions, h1)
            h2, c2, distance = self.lstm("updown/lstm2/", np.concatenate([h1, att1]), h2, c2)
            details |= {} if distance is None else {"distance": distance}
            p = softmax(self.dense("logits1", h2))
            if draft is not None:
                att2, looked, _ = self.attend("context/attend", self.w["embedding"][draft], h2, att2)
                details["draft_attention"] = np.pad(looked, (0, self.config.max_words - len(draft)))
                h3, c3, _ = self.lstm("context/lstm3/", np.concatenate([h2, att2]), h3, c3)
                p = (p + self.config.mu * softmax(self.dense("logits2", h3))) / (1 + self.config.mu)
            word = yield p, details

    def draft(self, features):
        """The first pass's greedy words, with the end if it comes. Never the unknown word."""
        steps, words = self.steps(features), []
        while len(words) < self.config.max_words and 0 not in words:
            p, _ = steps.send(words[-1] if words else None)
            words.append(np.argmax(np.where(np.arange(len(p)) == 1, 0, p)))
        return words

    def follow(self, features, caption):
        steps = self.steps(features, self.draft(features) if "logits2/kernel" in self.w else None)
        for previous, word in zip([None, *caption], caption, strict=False):
            p, details = steps.send(previous)
            yield details | {"log_prob": np.log(p[word])}
