"""A memo of small objects whose keys never repeat; in the twin they do."""

import functools

from twins import FAULTY, steps


@functools.cache
def tokenize(document):
    return [f"{document}:{position}" for position in range(4000)]  # fault


for step in steps(300, 4):
    tokenize(step if FAULTY else step % 120)
