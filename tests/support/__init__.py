"""What the tests share. Only `oracle` and `observer` import torch, and only `analyse` needs the analyser."""
