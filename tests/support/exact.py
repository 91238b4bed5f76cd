"""The statistics again, slowly and in 50 digits, to test against."""

import math

import mpmath

mp = mpmath.mp.clone()
mp.dps = 50


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(mp.mpf(a) + b)


def log_likelihood(heads, tails, bias):
    return (heads and heads * mp.log(bias)) + (tails and tails * mp.log(1 - mp.mpf(bias)))


def log_marginal(heads, tails, a, b):
    return log_beta(mp.mpf(a) + heads, mp.mpf(b) + tails) - log_beta(a, b)


def beta_below(a, b, bias):
    """P(Beta(a, b) < bias): a series where that is short, and otherwise quadrature."""
    a, b, bias = mp.mpf(a), mp.mpf(b), mp.mpf(bias)
    if not 0 < bias < 1:
        return mp.mpf(bias >= 1)
    if a > b:
        return 1 - beta_below(b, a, 1 - bias)
    mean, sd, norm = a / (a + b), mp.sqrt(a * b / (a + b + 1)) / (a + b), log_beta(a, b)
    if bias > mean + 60 * sd + 200 / b:
        return mp.mpf(1)
    if a > 2000:
        edges = [min(max(mean + k * sd, 0), bias) for k in (-14, -4, 0, 4, 14)]
        density = lambda x: mp.exp(log_likelihood(a - 1, b - 1, x) - norm)  # noqa: E731
        with mp.workdps(32):
            return mp.quad(density, edges, method="gauss-legendre", maxdegree=4)
    if bias > 0.9:
        return mp.betainc(a, b, 0, bias, regularized=True)
    term, total, n = mp.mpf(1), mp.mpf(1), 0
    while term > total * 1e-45:
        term *= (a + b + n) * bias / (a + 1 + n)
        total, n = total + term, n + 1
    return total * mp.exp(log_likelihood(a, b, bias) - norm) / a


class Posterior:
    def __init__(self, prior, heads, tails):
        logs = [mp.log(w) + log_marginal(heads, tails, a, b) for w, a, b in prior.betas]
        logs += [mp.log(w) + log_likelihood(heads, tails, bias) for w, bias in prior.points]
        highest = max(logs)
        weights = [mp.exp(log - highest) for log in logs]
        total = sum(weights)
        shares = iter(weight / total for weight in weights)
        self.betas = [
            (next(shares), mp.mpf(a) + heads, mp.mpf(b) + tails) for _, a, b in prior.betas
        ]
        self.points = [(next(shares), mp.mpf(bias)) for _, bias in prior.points]
        self.mean = sum(w * a / (a + b) for w, a, b in self.betas)
        self.mean += sum(w * bias for w, bias in self.points)
        square = sum(w * a * (a + 1) / (a + b) / (a + b + 1) for w, a, b in self.betas)
        square += sum(w * bias**2 for w, bias in self.points)
        self.sd = mp.sqrt(abs(square - self.mean**2))

    def below(self, bias, *, inclusive=False):
        smooth = sum(w * beta_below(a, b, bias) for w, a, b in self.betas if w > 1e-30)
        return smooth + sum(w for w, at in self.points if at < bias or (inclusive and at == bias))

    def mass(self, low, high):
        return self.below(high, inclusive=True) - self.below(low)

    def is_quantile(self, bias, level):
        """Within 1e-7 of the level, or else as near as a double can be."""
        before, after = math.nextafter(bias, -1), math.nextafter(bias, 2)
        if bias < 1e-300:
            after = 1e-300
        return self.below(before) - 1e-7 <= level <= self.below(after, inclusive=True) + 1e-7
