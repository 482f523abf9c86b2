"""Parquet, as a stream of records.

A small file can unpack to any size, so it has gzip's limit. Its metadata gives only the size of
the encoded values, in which a text that is repeated a million times may stand once.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqco.common.errors import UserError, check, optional
from seqco.common.reading.fields import Records
from seqco.common.reading.lines import MAX_EXPANSION, most_unpacked

MOST_ROWS = 1024  # in a batch


def parquet_records(path: Path) -> Records:
    number = 0
    try:
        for batch in batches(path):
            columns = [values_of(column) for column in batch.columns]
            for row in zip(*columns):
                number += 1
                yield f"row {number}", dict(zip(batch.schema.names, row))
    except UserError:
        raise
    except (ValueError, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}); fetch it again") from None


def batches(path: Path) -> Iterator[Any]:
    """Batches of so few rows that none can be far over the limit, until their sum is."""
    file = optional("pyarrow.parquet", "reading Parquet").ParquetFile(path)
    limit = most_unpacked(path)
    fix = "if that is right, save it as JSON Lines"
    too_large = f"{path} unpacks to over {MAX_EXPANSION} times its size; {fix}"

    encoded_size = 0
    longest_row = 1  # no row of single values is larger than its whole group, encoded
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        chunks = [group.column(column) for column in range(group.num_columns)]
        group_size = sum(chunk.total_uncompressed_size for chunk in chunks)
        longest_row = max(longest_row, group_size)
        encoded_size += group_size + sum(chunk.num_values for chunk in chunks)
    check(encoded_size <= limit, too_large)
    check(size_of_lists(path, file) <= limit, too_large)

    size = 0
    for batch in file.iter_batches(min(MOST_ROWS, max(1, limit // longest_row))):
        size += batch.nbytes
        check(size <= limit, too_large)
        yield batch


def size_of_lists(path: Path, file: Any) -> int:
    """The bytes of the texts in lists, where one row can repeat a text any number of times."""
    import pyarrow.parquet

    names = []
    for column in file.schema:
        if column.max_repetition_level and column.physical_type == "BYTE_ARRAY":
            names.append(column.path)
    if not names:
        return 0
    packed = pyarrow.parquet.ParquetFile(path, read_dictionary=names)  # each text stands once
    size = 0
    for index in range(packed.num_row_groups):
        for column in packed.read_row_group(index, columns=names).columns:
            size += sum(unpacked_size(chunk) for chunk in column.chunks)
    return size


def unpacked_size(array: Any) -> int:
    import pyarrow
    import pyarrow.compute

    if isinstance(array, pyarrow.DictionaryArray):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return pyarrow.compute.sum(lengths).as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(unpacked_size(field) for field in array.flatten())
    if pyarrow.types.is_nested(array.type):
        return unpacked_size(array.values)
    return array.nbytes


def values_of(column: Any) -> list[object]:
    """What Python has no value for, such as nanoseconds, stays as Arrow spells it."""
    for kind in (column.type, "string", "binary"):
        with suppress(ArithmeticError, KeyError, NotImplementedError, ValueError):
            return column.cast(kind).to_pylist()
    spelt = [column.slice(row, 1).to_string() for row in range(len(column))]
    return [" ".join(text.split()) for text in spelt]
