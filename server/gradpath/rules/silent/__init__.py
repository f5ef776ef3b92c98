"""The rules for programs that run, and train wrongly or wastefully."""
