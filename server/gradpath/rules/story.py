"""Moved to `record.wording` and `rules.trace`."""

from gradpath.record.operations import BOOKKEEPING as BOOKKEEPING
from gradpath.record.wording import *  # noqa: F403
from gradpath.rules.trace import Trace as Trace
