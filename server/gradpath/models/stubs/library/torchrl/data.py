"""Replay buffers. Samples are taken to have no graph."""

from tensordict import TensorDictBase, _of_data

from gradpath.intrinsics import data, is_known


class ReplayBuffer:
    def __init__(self, *args, **options):
        self._holds_tensordicts = True

    def add(self, data):
        if is_known(data) and not isinstance(data, TensorDictBase):
            self._holds_tensordicts = False

    extend = add

    def sample(self, batch_size=None, return_info=False):
        batch = _of_data() if self._holds_tensordicts else data()
        return (batch, data()) if return_info else batch

    def __iter__(self):
        for _ in range(data()):
            yield self.sample()

    def __len__(self):
        return data()

    def empty(self, *args, **options):
        pass

    update_priority = update_tensordict_priority = append_transform = empty


PrioritizedReplayBuffer = TensorDictReplayBuffer = TensorDictPrioritizedReplayBuffer = ReplayBuffer
