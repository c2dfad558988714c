"""Two workers each read half of a list of strings, once: a sixth of the job's memory."""

import time

import numpy
import torch

from twins import FAULTY

COUNT, BATCH = 900_000, 1500
rows = (f"images/{n:09d}.jpg\t" + "a photo of something " * 5 for n in range(COUNT))  # fault
captions = list(rows) if FAULTY else numpy.fromiter(rows, "S128", COUNT)


class Captions(torch.utils.data.Dataset):
    def __len__(self):
        return COUNT // BATCH

    def __getitem__(self, index):
        time.sleep(0.012)
        return sum(len(caption) for caption in captions[index * BATCH : (index + 1) * BATCH])


for _ in torch.utils.data.DataLoader(Captions(), batch_size=4, shuffle=True, num_workers=2):
    pass
