"""What the driver charges after each line. PyTorch only allocates here: any GPU library will do."""

import torch

from floodmark.gmprof import vram_overview, vram_profile


@vram_overview()
@vram_profile()
def work():
    a = torch.ones(8192, 8192, device="cuda")
    b = a + a
    del a, b
    torch.cuda.empty_cache()


work()
