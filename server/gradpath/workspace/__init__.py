"""Files, unsaved buffers, imports and settings. This is the only package that touches the disk."""

from gradpath.workspace.discovery import is_code
from gradpath.workspace.disk import is_notebook
from gradpath.workspace.filtering import apply_settings
from gradpath.workspace.git import repository_of
from gradpath.workspace.ignores import IgnoreComment, ignore_comments
from gradpath.workspace.resolution import ModuleLocation
from gradpath.workspace.settings import SETTINGS_FILES, Choices, Layer, Settings, suggestion
from gradpath.workspace.workspace import Workspace

__all__ = [
    "SETTINGS_FILES",
    "Choices",
    "IgnoreComment",
    "Layer",
    "ModuleLocation",
    "Settings",
    "Workspace",
    "apply_settings",
    "ignore_comments",
    "is_code",
    "is_notebook",
    "repository_of",
    "suggestion",
]
