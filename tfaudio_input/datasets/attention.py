"""Two guides for a model that learns its own alignment: a prior for it, and a penalty on it.

Each row of either follows from the row before by a product, which costs far less than an exponential per value.
"""

import math

import numpy as np

from tfaudio_input.transforms.compiled import compiled

_FRAMES_PER_RESTART = 32
# Over that many frames, a chance this small grows to nothing that float32 holds, nor shrinks out of float64.
_MIN_LOG_CHANCE = -350.0
_MIN_FLOAT32 = 1.2e-38  # Arithmetic on smaller numbers is slow.


@compiled()
def fill_attention_prior(priors: np.ndarray, frames: np.ndarray, symbols: np.ndarray) -> None:
    """Of T frames and K symbols, frame t = 1…T gets BetaBinomial(n=K-1, α=t, β=T+1-t). The padding gets 0.

    Args:
        priors: float32 [batch, frames, symbols], to fill.
    """
    log_factorials = np.array([math.lgamma(number + 1.0) for number in range(priors.shape[1] + priors.shape[2] + 1)])
    for row in range(len(priors)):
        count, width, prior = np.int64(frames[row]), np.int64(symbols[row]), priors[row]
        if not width:
            prior[:] = 0
            continue
        # Counted from 0, the chance of symbol k at frame t is C(t+k, k) C(last-t-k, n-k) / C(last+1, n).
        n, last = width - 1, count + width - 2
        sums = np.arange(1.0, last + 1)
        growth = sums / (last + 1 - sums)  # The part of the next frame's factor that depends on t + k.
        chances = np.empty(width)
        for t in range(count):
            if t % _FRAMES_PER_RESTART:
                factors, shared = growth[t - 1 : t - 1 + width], (count - t) / t
                for k in range(width):
                    chances[k] *= factors[k] * shared
            else:
                total = _log_choose(log_factorials, last + 1, n)
                for k in range(width):
                    ways = _log_choose(log_factorials, t + k, k) + _log_choose(log_factorials, last - t - k, n - k)
                    chances[k] = math.exp(max(ways - total, _MIN_LOG_CHANCE))
            line = prior[t]
            for k in range(width):
                line[k] = chances[k] if chances[k] > _MIN_FLOAT32 else 0
            line[width:] = 0
        prior[count:] = 0


@compiled()
def fill_guided_attention(penalties: np.ndarray, steps: np.ndarray, symbols: np.ndarray, sigma: float) -> None:
    """Of T steps and K symbols, step t and symbol k get 1 - exp(-(k/K - t/T)² / 2σ²). The padding gets 0.

    Args:
        penalties: float32 [batch, steps, symbols], to fill.
    """
    sharpness = 1 / (2 * sigma**2)
    for row in range(len(penalties)):
        count, width, penalty = np.int64(steps[row]), np.int64(symbols[row]), penalties[row]
        places = np.arange(width) / max(int(width), 1)
        nearness, growth = np.exp(-sharpness * places**2), np.exp(2 * sharpness * places / count)
        for t in range(count):
            line, shared = penalty[t], math.exp(-sharpness * (2 * t + 1) / count**2)
            for k in range(width):
                line[k] = max(1 - nearness[k], 0.0)
                nearness[k] *= growth[k] * shared
            line[width:] = 0
        penalty[count:] = 0


@compiled()
def _log_choose(log_factorials: np.ndarray, total: int, chosen: int) -> float:
    return log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen]
