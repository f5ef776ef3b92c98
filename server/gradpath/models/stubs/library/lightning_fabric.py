"""Fabric, installed alone."""

from lightning import Fabric as Fabric
from lightning import seed_everything as seed_everything
