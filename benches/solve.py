"""Times `exceed solve`, as a whole process, on judge files of the largest size.

    python benches/solve.py [--peers DIR]

The answers are checked against NumPy. DIR may hold other solutions to time beside it, named
bajtios1.cpp, bajtios3.cpp and bajtios4.cpp, which read standard input.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

EXCEED = os.environ.get(
    "EXCEED", str(Path(__file__).resolve().parents[1] / "target/release/exceed")
)
ROUNDS = 25
RNG = numpy.random.default_rng(1)

Case = tuple[list[str], list[int]]
"""The lines of a file, and its answers."""


def spelled(thousandths: int) -> str:
    return f"{thousandths // 1000}.{thousandths % 1000:03}"


def ranges(length: int) -> Any:
    return numpy.sort(RNG.integers(1, length + 1, (10_000, 2))).tolist()


def means() -> Case:
    digits = RNG.integers(0, 10, (100_000, 1000), dtype="uint8")
    above, asked = digits.sum(axis=1) > 4500, ranges(100_000)
    rows = [row.tobytes().decode() for row in digits + ord("0")]
    lines = ["100000 1000 4.500", *rows, "10000", *(f"{a} {b}" for a, b in asked)]
    return lines, [int(numpy.count_nonzero(above[a - 1 : b])) for a, b in asked]


def thresholds() -> Case:
    values = RNG.integers(0, 9001, 100_000)
    asked = [(a, b, int(RNG.integers(9000))) for a, b in ranges(100_000)]
    queries = [f"{a} {b} {spelled(p)}" for a, b, p in asked]
    lines = ["100000", *map(spelled, values.tolist()), "10000", *queries]
    return lines, [int(numpy.count_nonzero(values[a - 1 : b] > p)) for a, b, p in asked]


def online(values: Any) -> Case:
    sums, narrow = [0, *values.cumsum().tolist()], values.astype("int16")
    lines, answers, seen, count = [], [], 0, 0
    for is_query in RNG.permutation([False, True] * len(values)):
        if is_query:
            k = int(RNG.integers(15_001))
            start = max(0, seen - k - count)
            floor_mean = (sums[seen] - sums[start]) // max(1, seen - start)
            count = int(numpy.count_nonzero(narrow[start:seen] > floor_mean))
            lines.append(str(k))
            answers.append(count)
        else:
            lines.append(spelled(int(values[seen])))
            seen += 1
    return [*lines, "-1"], answers


def skewed() -> Case:
    """Nearly every reading is above the mean, so windows grow to the whole history."""
    return online(RNG.integers(8990, 9001, 150_000) * (RNG.random(150_000) > 0.01))


CASES: list[tuple[str, int, Callable[[], Case]]] = [
    ("BAJTIOS1", 1, means),
    ("BAJTIOS3", 3, thresholds),
    ("BAJTIOS4, uniform", 4, lambda: online(RNG.integers(0, 9001, 150_000))),
    ("BAJTIOS4, skewed", 4, skewed),
]


def milliseconds(command: list[str], path: Path, expected: bytes) -> float:
    with path.open() as stdin:
        started = time.perf_counter()
        output = subprocess.run(command, stdin=stdin, stdout=subprocess.PIPE, check=True).stdout
        elapsed = time.perf_counter() - started
    if output != expected:
        raise SystemExit(f"{command[0]} gives other answers than NumPy")
    return elapsed * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, metavar="DIR")
    peers = parser.parse_args().peers
    with tempfile.TemporaryDirectory() as folder:
        path, peer = Path(folder, "case.in"), str(Path(folder, "peer"))
        for name, problem, make in CASES:
            lines, answers = make()
            path.write_text("".join(f"{line}\n" for line in lines))
            expected = "".join(f"{answer}\n" for answer in answers).encode()
            commands = [[EXCEED, "solve", str(path)]]
            if peers:
                source = peers / f"bajtios{problem}.cpp"
                subprocess.run(["c++", "-O2", "-march=native", "-o", peer, source], check=True)
                commands.append([peer])
            rounds = [[milliseconds(it, path, expected) for it in commands] for _ in range(ROUNDS)]
            ours, *theirs = map(min, zip(*rounds, strict=True))
            beside = "".join(f", C++ {it:.1f} ms, ratio {ours / it:.1f}" for it in theirs)
            print(f"{name}: {ours:.1f} ms{beside}")


if __name__ == "__main__":
    main()
