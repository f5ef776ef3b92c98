"""The names that Lightning passes up from its packages."""

from lightning.fabric import Fabric as Fabric
from lightning.pytorch import Callback as Callback
from lightning.pytorch import LightningDataModule as LightningDataModule
from lightning.pytorch import LightningModule as LightningModule
from lightning.pytorch import Trainer as Trainer


def seed_everything(*args, **options):
    pass
