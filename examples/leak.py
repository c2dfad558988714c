"""A training loop that keeps every step's output. It needs nothing but Python.

Run it with:  floodmark run -- python3 examples/leak.py
"""

import time

MIB = 1 << 20


class Trainer:
    def __init__(self) -> None:
        self.weights = bytearray(b"w") * (48 * MIB)
        self.outputs: list[bytes] = []

    def step(self, number: int) -> None:
        batch = bytes([number]) * (16 * MIB)
        logits = batch[: 3 * MIB]
        self.outputs.append(logits)  # the leak: only a summary was wanted
        time.sleep(0.05)


def main() -> None:
    trainer = Trainer()
    for number in range(80):
        trainer.step(number)
    print(f"trained for {len(trainer.outputs)} steps")


if __name__ == "__main__":
    main()
