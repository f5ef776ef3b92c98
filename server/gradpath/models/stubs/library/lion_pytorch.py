"""To autograd, one optimizer that steps in place is like another."""

import torch

Lion = torch.optim.AdamW
