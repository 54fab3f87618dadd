"""The usual PyTorch job on a GPU: a DataLoader with a process for each core, and the usual Pillow code.

    python with_dataloader.py PROGRAM.pt2 FOLDER

Prints photos a second once the loader's processes run, then the milliseconds for one photo alone.
"""

import os
import statistics
import sys
import time
from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass
from usual import preprocess

torch.backends.cudnn.allow_tf32 = False
torch.set_grad_enabled(False)
photos = sorted(Path(sys.argv[2]).iterdir())
model = move_to_device_pass(torch.export.load(sys.argv[1]), "cuda").module()


def load(paths):
    return torch.stack([torch.from_numpy(preprocess(path.read_bytes())) for path in paths])


def classify(batch):
    return model(batch.to("cuda", non_blocking=True)).softmax(1).topk(5).indices.tolist()


def seconds(batches):
    started = time.perf_counter()
    for batch in batches:
        classify(batch)
    return time.perf_counter() - started


loader = torch.utils.data.DataLoader(
    photos, 32, collate_fn=load, num_workers=os.cpu_count(), pin_memory=True, persistent_workers=True
)
seconds(loader)
print(len(photos) / statistics.median(seconds(loader) for _ in range(3)))
print(1000 * statistics.median(seconds(map(load, [[photo]])) for photo in photos[:200]))
