"""The forms of the merge, over the tables `history` and `today`, in Hive's SQL and the peers'."""

from .workloads import OPEN_END, Workload

# The end of a version, from the start of the next.
ENDS = {
    "hive": """regexp_replace(split(LAG(date_add(from_unixtime(unix_timestamp(start_date, 'yyyyMMdd')), -1),
        1, '9999-12-31 00:00:00') {over}, ' ')[0], '-', '')""",
    "duckdb": """replace(split_part(LAG(strptime(start_date, '%Y%m%d')::DATE - 1,
        1, DATE '9999-12-31') {over}::VARCHAR, ' ', 1), '-', '')""",
    "datafusion": """replace(split_part(CAST(LAG(to_date(start_date, '%Y%m%d') - INTERVAL '1 day',
        1, DATE '9999-12-31') {over} AS VARCHAR), ' ', 1), '-', '')""",
}


def lag(load: Workload, dialect: str, versions: str) -> str:
    """The example's form: every end is worked out from `versions`, which have a `start_date`."""
    end = ENDS[dialect].format(over=f"OVER (PARTITION BY {', '.join(load.key)} ORDER BY start_date DESC)")
    return f"SELECT {', '.join(load.columns)}, start_date, {end} AS end_date FROM ({versions}) versions"


def started(load: Workload, source: str) -> str:
    """The rows of `source`, each starting on its day."""
    return f"SELECT {', '.join(load.columns)}, dt AS start_date FROM {source}"


def together(load: Workload, history: str, today: str) -> str:
    """The versions of the history and of the day, without their ends."""
    return f"{started(load, today)} UNION ALL SELECT {', '.join(load.columns)}, start_date FROM {history}"


def joined(load: Workload, form: str, history: str, today: str, yesterday: str) -> str:
    """A form that Hive and DuckDB spell alike. `yesterday` is an expression."""
    columns, key = ", ".join(load.columns), ", ".join(load.key)
    of_history = ", ".join(f"h.{name}" for name in load.columns)
    on = " AND ".join(f"h.{name} = t.{name}" for name in load.key)
    matched = f"t.{load.key[0]} IS NOT NULL"
    closed = f"SELECT {columns}, start_date, end_date FROM (SELECT * FROM {history}) c WHERE end_date <> '{OPEN_END}'"
    current = f"(SELECT * FROM (SELECT * FROM {history}) o WHERE end_date = '{OPEN_END}')"
    if form == "left-join":
        return f"""SELECT {of_history}, h.start_date,
                CASE WHEN {matched} AND h.end_date = '{OPEN_END}' THEN {yesterday} ELSE h.end_date END AS end_date
            FROM (SELECT * FROM {history}) h LEFT JOIN (SELECT * FROM {today}) t ON {on}
            UNION ALL SELECT {columns}, dt AS start_date, '{OPEN_END}' AS end_date FROM {today}"""
    if form == "full-join":
        newest = ", ".join(f"if({matched}, t.{name}, h.{name}) AS {name}" for name in load.columns)
        return f"""SELECT {newest}, coalesce(t.dt, h.start_date) AS start_date, '{OPEN_END}' AS end_date
            FROM {current} h FULL JOIN (SELECT * FROM {today}) t ON {on}
            UNION ALL SELECT {of_history}, h.start_date, {yesterday} AS end_date
            FROM {current} h JOIN (SELECT * FROM {today}) t ON {on}
            UNION ALL {closed}"""
    return f"""SELECT {columns}, start_date, if(age = 1, '{OPEN_END}', {yesterday}) AS end_date
        FROM (SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY start_date DESC) AS age
              FROM ({together(load, current + " h", today)}) versions) ranked
        UNION ALL {closed}"""
