"""Writes the files in duckdb/ and pandas/. Run it in this folder."""

import duckdb
import pandas

duckdb.sql("""
    COPY (SELECT 1::SMALLINT AS "Id", 'é' AS "NAME", 1.25::DECIMAL(4,2) AS price,
                 TIMESTAMP '9999-12-31 23:59:59' AS until,
                 TIMESTAMPTZ '2020-01-01 00:00:00+00' AS instant,
                 [1, NULL] AS items, MAP {'k': 2} AS pairs, {'B': 3, 'a': 'x'} AS pair,
                 3000000000::UBIGINT AS large)
    TO 'duckdb/one.parquet' (COMPRESSION zstd, PARQUET_VERSION v2)
""")

pandas.DataFrame(
    {
        "id": [1.0, None],
        "kind": pandas.Categorical(["a", "b"]),
        "day": pandas.to_datetime(["2020-01-02", None]).as_unit("ns"),
        "fine": pandas.to_datetime(["2020-01-02 03:04:05.123456789", None]),
        "nothing": [None, None],
    }
).to_parquet("pandas/two.parquet")
