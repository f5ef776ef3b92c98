"""TorchRL. What its modules here do not describe is unseen code."""


def compile_with_warmup(model=None, *args, **options):
    return compile_with_warmup if model is None else model
