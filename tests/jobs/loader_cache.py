"""DataLoader workers that cache every sample; the twin's caches are bounded."""

import torch

from twins import FAULTY, steps


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 800

    def __getitem__(self, index):
        key = index if FAULTY else index % 64
        if key not in self.cache:
            self.cache[key] = torch.ones(3, 128, 128)  # fault
        return self.cache[key][:, :16, :16]


loader = torch.utils.data.DataLoader(Images(), batch_size=4, num_workers=2)
for _ in zip(loader, steps(200, 4), strict=False):
    pass
