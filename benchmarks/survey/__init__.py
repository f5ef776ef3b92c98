"""Check pinned public repositories, and compare the errors and warnings with their labels. See docs/survey.md."""
