"""The papers' equations in plain NumPy, for one image and one caption."""

import numpy as np

from vrcda_tf.runs import weights


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def normalize(x, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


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

    def project(self, features):
        return np.maximum(self.dense("project", normalize(features, 1e-6)), 0)

    def embed(self, words):
        return self.w["embedding"][words] * (self.config.width**0.5 / 2 if self.config.tie_embeddings else 1)

    def predict(self, name, hidden):
        if self.config.tie_embeddings:
            return softmax(self.w["embedding"] @ hidden + self.w[f"{name}/bias"])
        return softmax(self.dense(name, hidden))

    def steps(self, features, draft=None):
        """A generator that is sent each word, and yields the next word's probabilities with the details."""
        regions = self.project(features)
        mean, word = regions.mean(0), 0
        h1 = c1 = att1 = h2 = c2 = att2 = h3 = c3 = np.zeros(self.config.width)
        while True:
            x, previous_h1, details = np.concatenate([self.embed(word), h2]), h1, {}
            h1, c1, _ = self.lstm("updown/lstm1/", x, h1, c1, self.dense("updown/lstm1_mean", mean))
            if "updown/look/gate/kernel" in self.w:
                gate = self.dense("updown/look/gate", x, previous_h1) + self.dense(
                    "updown/look/gate_mean", mean
                )
                sentinel = sigmoid(gate) * np.tanh(c1)
                seen, details["attention"], u = self.attend("updown/look/attend", regions, h1, att1)
                if self.config.beta == "shared":
                    key = self.dense("updown/look/sentinel_key", sentinel)
                    key += self.dense("updown/look/attend/query", h1, att1)
                    [b] = np.tanh(key) @ self.w["updown/look/attend/energy"]
                else:
                    key = self.dense("updown/look/sentinel_key", sentinel, h1)
                    [b] = self.dense("updown/look/sentinel_energy", np.tanh(key))
                beta = sigmoid(b) if self.config.beta == "sigmoid" else softmax(np.append(u, b))[-1]
                details["beta"] = beta
                att1 = beta * sentinel + (1 - beta) * seen
            else:
                att1, details["attention"], _ = self.attend("updown/look/attend", regions, h1)
            h2, c2, distance = self.lstm("updown/lstm2/", np.concatenate([h1, att1]), h2, c2)
            details |= {} if distance is None else {"distance": distance}
            p = self.predict("logits1", h2)
            if draft is not None:
                details["first_pass_log_prob"] = np.log(p)
                att2, looked, _ = self.attend("context/attend", self.embed(draft), h2, att2)
                details["draft_attention"] = np.pad(looked, (0, self.config.max_words - len(draft)))
                h3, c3, _ = self.lstm("context/lstm3/", np.concatenate([h2, att2]), h3, c3)
                p = (p + self.config.mu * self.predict("logits2", h3)) / (1 + self.config.mu)
            word = yield p, details

    def draft(self, features):
        """The first pass's greedy words, with the end if it comes. Never the unknown word."""
        steps, words = self.steps(features), []
        while len(words) < self.config.max_words and 0 not in words:
            p, _ = steps.send(words[-1] if words else None)
            words.append(np.argmax(np.where(np.arange(len(p)) == 1, 0, p)))
        return words

    def soft_attention_steps(self, features):
        regions, word = self.project(features), 0
        h, c = (np.tanh(self.dense(name, regions.mean(0))) for name in ("first_h", "first_c"))
        while True:
            attended, weights, _ = self.attend("attend", regions, h)
            z = sigmoid(self.dense("gate", h)) * attended
            h, c, _ = self.lstm("lstm/", np.concatenate([self.embed(word), z]), h, c)
            word = yield (
                self.predict("logits1", self.embed(word) + self.dense("readout", h, z)),
                {"attention": weights},
            )

    def layer_norm(self, name, x):
        return normalize(x, 1e-5) * self.w[f"{name}/gamma"] + self.w[f"{name}/beta"]

    def multi_head(self, name, query, sources):
        parts = (
            self.dense(f"{name}/{k}", x)
            for k, x in {"query": query, "key": sources, "value": sources}.items()
        )
        heads = list(zip(*(np.split(x, self.config.heads, -1) for x in parts), strict=True))
        weights = [softmax(k @ q / np.sqrt(len(q))) for q, k, _ in heads]
        mixed = [w @ v for w, (_, _, v) in zip(weights, heads, strict=True)]
        return self.dense(f"{name}/merge", *mixed), np.mean(weights, 0)

    def block(self, name, x, regions=None):
        """With regions, a decoder's block: each position sees itself and those before it."""
        normed, rows, weights = self.layer_norm(f"{name}/self_norm", x), [], None
        for t, row in enumerate(x):
            seen = normed if regions is None else normed[: t + 1]
            row = row + self.multi_head(f"{name}/self_attention", normed[t], seen)[0]
            if regions is not None:
                query = self.layer_norm(f"{name}/cross_norm", row)
                attended, weights = self.multi_head(f"{name}/cross_attention", query, regions)
                row = row + attended
            wide = np.maximum(self.dense(f"{name}/widen", self.layer_norm(f"{name}/dense_norm", row)), 0)
            rows.append(row + self.dense(f"{name}/narrow", wide))
        return np.array(rows), weights

    def transformer_steps(self, features):
        regions, words, width = self.project(features), [0], self.config.width
        for number in range(self.config.encoder_depth):
            regions, _ = self.block(f"encoder/{number}", regions)
        regions = self.layer_norm("encoder_norm", regions)
        while True:
            angles = np.outer(np.arange(len(words)), 10_000 ** (-np.arange(0, width, 2) / width))
            x = self.embed(words) + np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, width)
            for number in range(self.config.depth):
                x, weights = self.block(f"decoder/{number}", x, regions)
            words.append(
                (
                    yield (
                        self.predict("logits1", self.layer_norm("decoder_norm", x[-1])),
                        {"attention": weights},
                    )
                )
            )

    def teacher_force(self, features, caption):
        if self.config.model in ("soft_attention", "transformer"):
            steps = getattr(self, f"{self.config.model}_steps")(features)
        else:
            steps = self.steps(features, self.draft(features) if "logits2/bias" in self.w else None)
        for previous, word in zip([None, *caption], caption, strict=False):
            p, details = steps.send(previous)
            if "first_pass_log_prob" in details:
                details["first_pass_log_prob"] = details["first_pass_log_prob"][word]
            yield details | {"log_prob": np.log(p[word])}
