from tests.cli.conftest import gradpath, project_folder, write

__all__ = ["gradpath", "project_folder", "write"]
