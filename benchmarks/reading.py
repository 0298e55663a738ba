"""Speed and memory of reading large files, and how soon input past a limit is refused.

    python -m benchmarks.reading --data DIR [--megabytes 1000]

Each file is made from DIR's rows, read in a process of its own under a 2 GB cap, and deleted.
"""

import argparse
import gzip
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path

from datashield_lint.datasets.errors import DatasetError
from datashield_lint.datasets.reading import read_records, read_rows

MEMORY_CAP = 2_000_000_000
MEGABYTE = 1_000_000


def parse(path: Path) -> str:
    count, last = 0, None
    for row in read_rows(path):
        count, last = count + 1, row
    assert last and last.region(0, (0, 1))
    return f"{count:,} rows"


def scan(path: Path) -> str:
    return f"{sum(1 for _ in read_records(path)):,} records"


def bare_json(path: Path) -> str:
    with path.open("rb") as file:
        return f"{sum(1 for line in file if json.loads(line)):,} rows"


JOBS: dict[str, Callable[[Path], str]] = {"rows": parse, "records": scan, "json.loads": bare_json}


def measure(job: str, path: Path) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    start = time.process_time()
    try:
        outcome = JOBS[job](path)
        outcome += f", {path.stat().st_size / MEGABYTE / (time.process_time() - start):.0f} MB/s"
    except DatasetError as error:
        outcome = f"refused: {error.problems[-1].message[:60]}"
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / MEGABYTE
    print(f"{path.name:22} {job:10} {seconds:6.2f} s CPU {peak:5.0f} MB  {outcome}", flush=True)


def run(path: Path, chunks: Iterable[bytes], jobs: Iterable[str] = ("rows",)) -> None:
    with gzip.open(path, "wb") if path.suffix == ".gz" else path.open("wb") as file:
        file.writelines(chunks)
    for job in jobs:
        command = [sys.executable, "-m", "benchmarks.reading", "--measure", job, str(path)]
        subprocess.run(command, check=True)
    path.unlink()


def parquet_bomb() -> Iterator[bytes]:
    """A small file whose dictionary unpacks to 10 GB."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.DictionaryArray.from_arrays([0] * 10_000, ["a" * MEGABYTE])
    file = io.BytesIO()
    pq.write_table(pa.table({"text": column}), file, compression="zstd", store_schema=False)
    yield file.getvalue()


def repeated(rows: list[bytes], separator: bytes, megabytes: int) -> Iterator[bytes]:
    block = separator.join(rows)
    yield block
    yield from repeat(separator + block, megabytes * MEGABYTE // len(block))


def filler(unit: bytes, megabytes: int) -> Iterator[bytes]:
    return repeat(unit * (MEGABYTE // len(unit)), megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure[0], Path(arguments.measure[1]))
    if not arguments.data:
        parser.error("--data is required")

    size = arguments.megabytes
    chats, short, parts = (
        [record.data for record in read_records(arguments.data / name)]
        for name in ("dev/alpaca.jsonl", "fit/diasafety.jsonl", "real/v1_sft_demo.jsonl")
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(folder / "chats.jsonl", repeated(chats, b"\n", size), JOBS)
        array = chain([b"["], repeated(chats, b",", size), [b"]"])
        run(folder / "chats-one-line.json", array, ("rows", "records"))
        run(folder / "short-rows.jsonl", repeated(short, b"\n", size // 10))
        tiny = [b'{"instruction": "What is the capital of France?", "output": "It is Paris."}']
        run(folder / "tiny-rows.jsonl", repeated(tiny * 1000, b"\n", size // 10))
        run(folder / "content-parts.jsonl", repeated(parts, b"\n", size // 10))

        run(folder / "long-row.jsonl", chain([b'{"text": "'], filler(b"a", 200)))
        run(folder / "long-row.json", chain([b'[{"text": ['], filler(b'"a",', 200)))
        run(folder / "many-lists.json", chain([b'[{"text": ['], filler(b"[],", 200)))
        run(folder / "many-lists.jsonl", chain([b'{"text": ['], filler(b"[],", 30)))
        run(folder / "open-quote.csv", chain([b'text\n"'], filler(b"a\n", 200)))
        run(folder / "deep.jsonl", chain([b'{"text": '], filler(b"[", 10)))
        run(folder / "blank-lines.jsonl", filler(b"\n", 200))
        run(folder / "bomb.jsonl.gz", filler(b'{"text": "a"}\n', 200))
        run(folder / "bomb.parquet", parquet_bomb())


if __name__ == "__main__":
    main()
