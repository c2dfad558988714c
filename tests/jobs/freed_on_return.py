"""A leak that is gone by the time the program ends."""

import numpy as np

from twins import FAULTY, lasting_steps


def main():
    scores = []
    weights = np.ones((256, 512))
    for step in lasting_steps(150):
        logits = weights * step  # fault
        scores.append(logits if FAULTY else float(logits.mean()))
    return len(scores)


main()
