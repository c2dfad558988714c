"""DataLoader workers over a list of dicts; the twin's records are a tensor."""

import torch

from twins import FAULTY, steps

COUNT = 500_000
if FAULTY:
    records = [{"id": n, "box": [n / 2, n / 3], "name": str(n)} for n in range(COUNT)]  # fault
else:
    records = torch.ones(COUNT, 48)


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        shard = records[index % 100 * 5000 :][:5000]
        return sum(sum(r["box"]) + len(r["name"]) for r in shard) if FAULTY else float(shard.sum())


loader = torch.utils.data.DataLoader(Shards(), num_workers=2, persistent_workers=True, shuffle=True)
for _ in range(3):
    for _ in zip(loader, steps(100, 1.5), strict=False):
        pass
