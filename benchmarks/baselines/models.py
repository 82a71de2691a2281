"""Models and optimisers in float64. Inputs are one vector, or a matrix with a row for each."""

import numpy as np


def with_constant(obs):
    return np.concatenate([obs, np.ones((*np.shape(obs)[:-1], 1))], axis=-1)


class Model:
    def __init__(self, weights):
        self.weights = {name: np.array(array, float) for name, array in weights.items()}


class Linear(Model):
    def __init__(self, weights, features=with_constant):
        super().__init__(weights)
        self.features = features

    def __call__(self, obs):
        return self.features(obs) @ self.weights["weight"].T

    def gradient(self, obs, d):
        """Of the sum of d * outputs."""
        return {"weight": np.atleast_2d(d).T @ np.atleast_2d(self.features(obs))}


class MLP(Model):
    def __init__(self, weights, activation, features=np.asarray):
        super().__init__(weights)
        self.tanh, self.features, self.layers = activation == "tanh", features, range(0, len(weights), 2)

    def _activations(self, obs):
        values = [self.features(obs)]
        for layer in self.layers:
            x = values[-1] @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]
            values.append(x if layer == self.layers[-1] else np.tanh(x) if self.tanh else np.maximum(x, 0))
        return values

    def __call__(self, obs):
        return self._activations(obs)[-1]

    def gradient(self, obs, d):
        """Of the sum of d * outputs."""
        gradient, d = {}, np.atleast_2d(d)
        for layer, x in zip(self.layers[::-1], self._activations(obs)[-2::-1], strict=True):
            gradient[f"{layer}.weight"], gradient[f"{layer}.bias"] = d.T @ np.atleast_2d(x), d.sum(0)
            d = d @ self.weights[f"{layer}.weight"] * (1 - x * x if self.tanh else x > 0)
        return gradient


def softmax(outputs):
    powers = np.exp(outputs - outputs.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class Optimizer:
    """Gradient ascent, plain or by Adam."""

    def __init__(self, model, kind, max_grad_norm=None):
        self.weights, self.kind, self.max_grad_norm = model.weights, kind, max_grad_norm
        self.mean, self.square, self.updates = dict.fromkeys(self.weights, 0), dict.fromkeys(self.weights, 0), 0

    def ascend(self, gradient, rate):
        self.updates += 1
        scale = 1
        if self.max_grad_norm:
            scale = min(1, self.max_grad_norm / (np.sqrt(sum((g * g).sum() for g in gradient.values())) + 1e-6))
        for name, weights in self.weights.items():
            step = scale * gradient[name]
            if self.kind == "adam":
                self.mean[name] = 0.9 * self.mean[name] + 0.1 * step
                self.square[name] = 0.999 * self.square[name] + 0.001 * step * step
                spread = np.sqrt(self.square[name] / (1 - 0.999**self.updates))
                step = self.mean[name] / (1 - 0.9**self.updates) / (spread + 1e-8)
            weights += rate * step
