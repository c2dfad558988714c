"""Trains from a DataLoader with 7 forked workers: 8 processes. Usage: loader.py SECONDS"""

import sys
import time
import warnings

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

Sample = tuple[torch.Tensor, int]


class Images(Dataset[Sample]):
    def __init__(self) -> None:
        self.pixels = torch.randint(256, (20_000, 3, 64, 64), dtype=torch.uint8)
        self.labels = [{"class": number % 10} for number in range(len(self.pixels))]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Sample:
        image = self.pixels[index].flip(2) / 255
        return image + 0.01 * torch.randn_like(image), self.labels[index]["class"]


def main() -> None:
    end = time.monotonic() + float(sys.argv[1])
    warnings.filterwarnings("ignore", "This DataLoader will create")
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(8192, 10))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = DataLoader(Images(), 64, shuffle=True, num_workers=7, multiprocessing_context="fork")
    while True:
        for images, labels in loader:  # each epoch forks its workers anew
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            if time.monotonic() > end:
                return
            time.sleep(0.02)  # the wait for a GPU


if __name__ == "__main__":
    main()
