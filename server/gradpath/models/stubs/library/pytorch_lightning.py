"""Lightning under its older name."""

from lightning import Callback as Callback
from lightning import LightningDataModule as LightningDataModule
from lightning import LightningModule as LightningModule
from lightning import Trainer as Trainer
from lightning import seed_everything as seed_everything
