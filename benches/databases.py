"""Range counts on a stored series, over gRPC, beside engines that scan in the caller's process.

    python benches/databases.py [--chart FILE]

Every engine gets the same readings and queries, and must give the same answers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import grpc
import numpy
import pandas
from chdb import session
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
EXCEED = os.environ.get("EXCEED", str(ROOT / "target/release/exceed"))
SIZES = (100_000, 1_000_000, 10_000_000)
BATCH = 10_000
SINGLES = 100
ROUNDS = 3
BATCHED = "exceed, 10,000 a call"

Query = tuple[int, int, int]
"""The first and last position, and the threshold in thousandths."""
Engine = Callable[[Sequence[Query]], list[int]]


@contextmanager
def server() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--listen", "127.0.0.1:0", "--data", folder, "--log-format", "json"]
        with subprocess.Popen([EXCEED, "serve", *flags], stderr=subprocess.PIPE) as process:
            try:
                assert process.stderr
                yield json.loads(process.stderr.readline())["address"]
            finally:
                process.terminate()


def exceed_engines(address: str, values: Any) -> dict[str, Engine]:
    """The time includes building each request and reading its response, in Python."""
    sys.path.append(str(ROOT / "proto"))
    api, services = grpc.protos_and_services("exceed/v1/exceed.proto")
    stub = services.ExceedanceServiceStub(grpc.insecure_channel(address))
    series = str(len(values))
    for start in range(0, len(values), 100_000):
        piece = api.Values(scaled=values[start : start + 100_000].tolist(), scale=3)
        stub.Append(api.AppendRequest(series=series, values=piece))

    def batched(queries: Sequence[Query]) -> list[int]:
        firsts, lasts, limits = zip(*queries, strict=True)
        packed = api.PackedQueries(
            first_positions=firsts,
            last_positions=lasts,
            thresholds=api.Values(scaled=limits, scale=3),
        )
        request = api.CountAboveRequest(series=series, packed_queries=packed)
        return list(stub.CountAbove(request).counts)

    return {
        BATCHED: batched,
        "exceed, one a call": lambda queries: [batched([query])[0] for query in queries],
    }


def peer_engines(values: Any, clickhouse: Any) -> dict[str, Engine]:
    frame = pandas.DataFrame({"i": numpy.arange(1, len(values) + 1, dtype="int32"), "v": values})
    column = frame["v"]
    duck = duckdb.connect()
    duck.from_df(frame).create("t")
    clickhouse.query("DROP TABLE IF EXISTS t")
    clickhouse.query("CREATE TABLE t ENGINE = MergeTree ORDER BY i AS SELECT * FROM Python(frame)")
    sql = "SELECT count(*) FROM t WHERE i BETWEEN {} AND {} AND v > {}"

    def each(count: Callable[[int, int, int], Any]) -> Engine:
        return lambda queries: [int(count(*query)) for query in queries]

    return {
        "NumPy": each(lambda a, b, p: numpy.count_nonzero(values[a - 1 : b] > p)),
        "pandas": each(lambda a, b, p: (column.iloc[a - 1 : b] > p).sum()),
        "DuckDB": each(lambda *query: duck.execute(sql.format(*"???"), query).fetchall()[0][0]),
        "ClickHouse": each(lambda *query: str(clickhouse.query(sql.format(*query), "CSV"))),
    }


def measure(engines: dict[str, Engine], queries: Sequence[Query]) -> dict[str, float]:
    """Microseconds a query, at the best of some rounds."""
    expected = engines["NumPy"](queries[:SINGLES])
    best = dict.fromkeys(engines, float("inf"))
    for _ in range(ROUNDS):
        for name, engine in engines.items():
            asked = queries if name == BATCHED else queries[:SINGLES]
            started = time.perf_counter()
            answers = engine(asked)
            best[name] = min(best[name], (time.perf_counter() - started) / len(asked) * 1e6)
            if answers[:SINGLES] != expected:
                raise SystemExit(f"{name} gives other answers than NumPy")
    return best


def draw(results: list[dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in sorted(results[-1], key=lambda name: -results[-1][name]):
        style = "o-" if name.startswith("exceed") else ".--"
        axes.loglog(SIZES, [result[name] for result in results], style, label=name)
    axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="readings in the series", ylabel="microseconds a query")
    axes.set_title("One range count, from Python (lower is better)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, help="draw the results into this image")
    chart = parser.parse_args().chart
    rng = numpy.random.default_rng(1)
    results = []
    with server() as address, session.Session() as clickhouse:
        for size in SIZES:
            values = rng.integers(0, 9001, size).astype("int16")
            ends = numpy.sort(rng.integers(1, size + 1, (BATCH, 2))).tolist()
            queries = [(first, last, int(rng.integers(9000))) for first, last in ends]
            engines = exceed_engines(address, values) | peer_engines(values, clickhouse)
            results.append(measure(engines, queries))
            print(f"{size:,} readings, microseconds a query:")
            for name, micros in results[-1].items():
                print(f"  {name}: {micros:.1f} ({micros / results[-1][BATCHED]:.0f}x)")
    if chart:
        draw(results, chart)


if __name__ == "__main__":
    main()
