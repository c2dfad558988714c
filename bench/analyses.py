"""How the analyses' CPU time grows with ten times the samples, and with ten times the ranks."""

from collections.abc import Iterator

from harness import BUILD, Command, Figure, Options, Row, main, measure

# Sorting and cache misses cost more than tenfold. Anything quadratic costs a hundredfold.
MOST_GROWTH = 20
# Seconds. Under this, growth is mostly the clock's and the caches' noise.
NEGLIGIBLE = 0.05


def times(ranks: int, samples: int, repeats: int) -> dict[str, Figure]:
    command = Command([BUILD / "bench" / "analyze_ranks", ranks, samples])
    runs = [measure(command).result for _ in range(repeats)]
    return {name: Figure.of(run[name] for run in runs) for name in runs[0]}


def rows(options: Options) -> Iterator[Row]:
    repeats, scale = options.pick((3, 2), quick=(1, 1))
    ranks, samples = 512 * scale, 25_000 * scale
    for work, usual, tenfold in [
        (f"4 ranks of {10 * samples:,} samples", (4, samples), (4, 10 * samples)),
        (f"{10 * ranks:,} ranks of 200 samples", (ranks, 200), (10 * ranks, 200)),
    ]:
        before = times(*usual, repeats)
        for name, after in times(*tenfold, repeats).items():
            yield Row(
                f"{work}, over a tenth as many: {name}",
                Figure.of([after.value / max(before[name].value, 1e-6)]),
                "x",
                at_most=MOST_GROWTH if after.value >= NEGLIGIBLE else None,
                note=f"{after.value:.3f} s",
            )


if __name__ == "__main__":
    main(rows)
