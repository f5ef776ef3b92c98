"""To autograd, one optimizer that steps in place is like another."""

import torch

AdamAtan2 = AdoptAtan2 = torch.optim.AdamW
