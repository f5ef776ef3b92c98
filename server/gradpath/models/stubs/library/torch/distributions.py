"""The distributions that are made of others."""

import torch

from gradpath.intrinsics import tensor


class MixtureSameFamily(torch.distributions.Distribution):
    has_rsample = False

    def __init__(self, mixture_distribution, component_distribution, validate_args=None):
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution

    def _mixed(self, values):
        return tensor(tensor(self.mixture_distribution.probs), tensor(values), saves=True)

    @property
    def mean(self):
        return self._mixed(self.component_distribution.mean)

    @property
    def variance(self):
        return self._mixed([self.component_distribution.mean, self.component_distribution.variance])

    @property
    def stddev(self):
        return self.variance.sqrt()

    def sample(self, sample_shape=()):
        with torch.no_grad():
            return tensor(self.mixture_distribution.sample(), self.component_distribution.sample())

    def log_prob(self, x):
        # The components see the value with one more axis.
        scores = tensor(self.component_distribution.log_prob(tensor(x)), self.mixture_distribution.logits)
        return scores.logsumexp(-1)
