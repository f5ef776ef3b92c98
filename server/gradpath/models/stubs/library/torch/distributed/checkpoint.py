"""Distributed checkpoints. To save is only to read."""

from gradpath.intrinsics import data


def get_model_state_dict(model, **options):
    return model.state_dict()


def get_optimizer_state_dict(model, optimizers, **options):
    return data()


def get_state_dict(model, optimizers, **options):
    return model.state_dict(), data()


def set_model_state_dict(model, model_state_dict, **options):
    return model.load_state_dict(model_state_dict, strict=False)


def save(state_dict, **options):
    return data()
