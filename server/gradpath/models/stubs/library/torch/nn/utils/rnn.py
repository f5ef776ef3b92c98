"""Padded and packed sequences. They copy their elements, and keep the graph."""

from typing import NamedTuple

from gradpath.intrinsics import is_known, tensor


class PackedSequence(NamedTuple):
    data: object
    batch_sizes: object = None
    sorted_indices: object = None
    unsorted_indices: object = None

    def to(self, *args, **options):
        return self._replace(data=self.data.to(*args, **options))


def pad_sequence(sequences, *args, **options):
    return tensor(sequences)


def pack_padded_sequence(input, *args, **options):
    return PackedSequence(tensor(input), tensor(), tensor(), tensor())


def pack_sequence(sequences, *args, **options):
    return pack_padded_sequence(sequences)


def pad_packed_sequence(sequence, *args, **options):
    return tensor(sequence.data if is_known(sequence) else sequence), tensor()


def invert_permutation(permutation):
    return tensor()
