"""Moves a zipformer_mmi checkpoint past the 2000 batches in which the recipe uses the CTC loss."""

import sys

import torch

if __name__ == "__main__":
    source, target = sys.argv[1:]
    checkpoint = torch.load(source, map_location="cpu", weights_only=False)
    torch.save({**checkpoint, "batch_idx_train": 2000}, target)
