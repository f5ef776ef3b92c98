"""Transforms of images. They have no weights, and pass the graph of a tensor on."""

import torch

from gradpath.intrinsics import data, is_known, tensor


def _transformed(image, *args, **options):
    if not is_known(image):
        return image
    return tensor(image) if isinstance(image, torch.Tensor) else data(image)


class _Transform(torch.nn.Module):
    def __init__(self, *args, **options):
        super().__init__()

    def forward(self, *images):
        return _transformed(images[0]) if len(images) == 1 else tuple([_transformed(each) for each in images])


Normalize = Resize = CenterCrop = RandomCrop = RandomResizedCrop = Pad = Grayscale = RandomGrayscale = _Transform
RandomHorizontalFlip = RandomVerticalFlip = RandomRotation = RandomAffine = RandomPerspective = _Transform
ColorJitter = GaussianBlur = RandomErasing = _Transform


class ToPILImage:
    def __init__(self, mode=None):
        self.mode = mode

    def __call__(self, picture):
        return data(picture)


class ToTensor:
    def __call__(self, picture):
        return tensor()


PILToTensor = ToTensor


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, *images):
        for transform in self.transforms:
            images = (transform(*images),) if len(images) == 1 else transform(*images)
        return images[0] if len(images) == 1 else images
