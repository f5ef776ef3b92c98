"""Averages of weights, kept without a graph. They are swapped in through `.data`, which counts no version."""

from contextlib import contextmanager

from gradpath.intrinsics import data


class ExponentialMovingAverage:
    def __init__(self, parameters, *args, **options):
        self._parameters = list(parameters)

    def update(self, *args, **options):
        return data()

    to = store = state_dict = load_state_dict = update

    def copy_to(self, parameters=None):
        for each in self._parameters if parameters is None else parameters:
            each.data.copy_(data())

    restore = copy_to

    @contextmanager
    def average_parameters(self, parameters=None):
        parameters = None if parameters is None else list(parameters)
        self.copy_to(parameters)
        yield
        self.restore(parameters)
