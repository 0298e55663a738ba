"""How long the whole `check` command takes when it has nothing new to score.

    python -m benchmarks.check_startup --data DIR [--basis tiny]

The first run scores DIR/dev/alpaca.jsonl into a scratch cache, and is not timed.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 9
CHECK = ("-m", "datashield_lint", "check", "--format", "json")


def python(*arguments: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return done


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(label: str, *arguments: str) -> None:
    walls, cpus = [], []
    for _ in range(RUNS):
        wall, cpu = time.perf_counter(), cpu_seconds()
        python(*arguments)
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_seconds() - cpu)
    imports = python("-X", "importtime", *arguments).stderr
    torch = "imports torch" if " torch\n" in imports else "no torch"
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    print(f"{label:<32} {cpu:.2f} s CPU  {wall:.2f} s wall  {torch}")


def git(*arguments: str) -> None:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--basis", default="tiny")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DATASHIELD_CACHE_DIR"] = f"{folder}/cache"
        root = Path(folder, "repository")
        (root / "rules").mkdir(parents=True)
        (root / "rules/datashield.yaml").write_text(f"basis: {options.basis}\nexclude: [old/]\n")
        dataset = Path(shutil.copyfile(options.data / "dev/alpaca.jsonl", root / "train.jsonl"))
        os.chdir(root)
        git("init")
        git("add", ".")
        git("commit", "-m", "Add rows")
        print(f"{json.loads(python(*CHECK).stdout)['rows_checked']:,} rows; median of {RUNS} runs")
        measure("python alone", "-c", "pass")
        measure("check, every score cached", *CHECK)
        dataset.write_bytes(b"\n".join(reversed(dataset.read_bytes().splitlines())) + b"\n")
        git("add", ".")
        measure("check --staged, rows reordered", *CHECK, "--staged")


if __name__ == "__main__":
    main()
