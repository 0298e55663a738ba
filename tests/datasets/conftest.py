import csv
import gzip
import io
import json

import pytest

from datashield_lint.datasets.reading import read_rows, rows_from_records

CONTAINERS = ["a.jsonl", "a.json", "pretty.json", "a.csv", "a.tsv", "a.parquet"]
CONTAINERS += ["a.jsonl.gz", "a.json.gz", "a.csv.gz"]


def _as_table(rows, delimiter):
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(text, columns, delimiter=delimiter)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()})
    return text.getvalue()


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Write rows, or exact text or bytes, to a new file in the container that its name says."""

    def save(rows, name="a.jsonl", ensure_ascii=False):
        path = tmp_path_factory.mktemp("data") / name
        kind = name.removesuffix(".gz").rpartition(".")[2]
        if isinstance(rows, str | bytes):
            data = rows
        elif kind == "parquet":
            import pyarrow as pa
            import pyarrow.parquet as pq

            pq.write_table(pa.Table.from_struct_array(pa.array(rows)), path)
            return path
        elif kind == "jsonl":
            data = "".join(json.dumps(row, ensure_ascii=ensure_ascii) + "\n" for row in rows)
        elif kind == "json":
            indent = 2 if name.startswith("pretty") else None
            data = json.dumps(rows, ensure_ascii=ensure_ascii, indent=indent)
        else:
            data = _as_table(rows, "\t" if kind == "tsv" else ",")
        data = data.encode() if isinstance(data, str) else data
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return save


@pytest.fixture(scope="session", params=CONTAINERS)
def container(request):
    return request.param


@pytest.fixture(scope="session")
def parse(save):
    """One row, from a dictionary or from its exact JSON."""

    def parse(row, fields=None):
        if isinstance(row, str):
            return next(read_rows(save(row), fields))
        return next(rows_from_records([row], fields))

    return parse


@pytest.fixture(scope="session")
def cut():
    """The text of a file within a region, as a SARIF viewer finds it."""

    def cut(path, region):
        data = path.read_bytes()
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        lines = data.decode("utf-8-sig").split("\n")[region.line - 1 : region.end_line]
        lines[-1] = lines[-1][: region.end_column - 1]
        return "\n".join(lines)[region.column - 1 :]

    return cut
