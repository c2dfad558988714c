"""Small slices that keep their large arrays alive."""

import numpy as np

from twins import FAULTY, steps

thumbnails = []
for _ in steps(150):
    image = np.ones((512, 512), np.float32)  # fault
    corner = image[:4, :4]
    thumbnails.append(corner if FAULTY else corner.copy())
