"""TorchRL. What its modules here do not describe is unseen code."""
