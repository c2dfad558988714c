"""Prepares a text data set in pure Python, making millions of objects. Usage: objects.py SHARDS"""

import json
import random
import sys
from collections import Counter
from dataclasses import dataclass


@dataclass
class Example:
    source: dict[str, object]
    tokens: list[str]
    ids: list[int]


def write_shard(rng: random.Random, words: list[str]) -> str:
    documents = (
        {"id": number, "text": " ".join(rng.choices(words, k=rng.randrange(20, 400)))}
        for number in range(500)
    )
    return "\n".join(map(json.dumps, documents))


def prepare(shard: str, vocabulary: dict[str, int]) -> list[Example]:
    examples = []
    for line in shard.splitlines():
        document = json.loads(line)
        tokens = document["text"].lower().split()
        ids = [vocabulary.setdefault(token, len(vocabulary)) for token in tokens]
        document["pairs"] = Counter(zip(ids, ids[1:], strict=False)).most_common(5)  # noqa: RUF007
        examples.append(Example(document, tokens, ids))
    return sorted(examples, key=lambda example: len(example.ids))


def pad(examples: list[Example]) -> list[list[int]]:
    longest = len(examples[-1].ids)
    return [example.ids + [0] * (longest - len(example.ids)) for example in examples]


def main() -> None:
    rng = random.Random(0)
    words = [f"Word{rng.getrandbits(24):x}" for _ in range(20_000)]
    shards = [write_shard(rng, words) for _ in range(2)]
    vocabulary: dict[str, int] = {}
    for number in range(int(sys.argv[1])):
        examples = prepare(shards[number % len(shards)], vocabulary)
        batches = [pad(examples[at : at + 32]) for at in range(0, len(examples), 32)]
        json.dumps(batches).encode()


if __name__ == "__main__":
    main()
