"""ODE solvers. The solution is differentiable in the start, and in whatever the derivative reads."""

from gradpath.intrinsics import tensor


def odeint(func, y0, t, **options):
    if isinstance(y0, tuple):
        slopes = func(tensor(t), tuple(tensor(each) for each in y0))
        return tuple(tensor(each, slopes) for each in y0)
    return tensor(y0, func(tensor(t), tensor(y0)))
