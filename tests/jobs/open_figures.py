"""A plot for each step, which pyplot keeps until it is closed."""

import io

import matplotlib.pyplot as plt

from twins import FAULTY, steps

plt.switch_backend("agg")
for step in steps(40, 2):
    figure = plt.figure(figsize=(10, 8))
    figure.text(0.5, 0.5, f"step {step}")
    figure.savefig(io.BytesIO(), format="raw")  # fault
    if not FAULTY:
        plt.close(figure)
