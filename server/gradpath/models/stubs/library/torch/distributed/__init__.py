"""`torch.distributed`. Its collectives record no graph."""

from gradpath.intrinsics import data

_RANK, _WORLD_SIZE, _IS_INITIALIZED = data(), data(), data()
ReduceOp = data()


def get_rank(group=None):
    return _RANK


def get_world_size(group=None):
    return _WORLD_SIZE


def is_initialized():
    return _IS_INITIALIZED


def is_available():
    return True


def barrier(*args, **options):
    return data()


init_process_group = destroy_process_group = new_group = init_device_mesh = barrier
all_reduce = reduce = broadcast = broadcast_object_list = barrier
