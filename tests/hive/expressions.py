"""A seeded generator of well-typed Hive expressions over the table in tests/slt/rows/t.

A template names its arguments' kinds in braces. Every template is used in turn as the outermost
call, and its arguments are columns, constants or further calls of the right kind.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

TABLE = """create external table t (id int, b boolean, ti tinyint, si smallint, i int, bi bigint,
f float, x double, m decimal(6,2), w decimal(18,4), s string, num string, ds string, d date,
ts timestamp, vc varchar(5), ch char(4), js string, url string, ai array<int>, az array<string>,
mp map<string,int>) row format delimited fields terminated by '\\t'
collection items terminated by ',' map keys terminated by ':' location '${rows}/t'"""
ROWS = 6

Shape = Literal["constant", "row", "aggregate", "window"]


@dataclass(frozen=True)
class Expression:
    sql: str
    family: str
    shape: Shape

    @property
    def rows(self) -> int:
        return ROWS if self.shape in ("row", "window") else 1


def items(text: str) -> list[str]:
    """The choices in a text, which are separated by ` ; ` or line ends."""
    return [item.strip() for line in text.splitlines() for item in line.split(" ; ") if item.strip()]


# A kind that stands for any of several others.
UNIONS = {
    "whole": "int int int big tiny",
    "number": "int big tiny double double decimal decimal float",
    "numeric": "number number number numtext",
    "chars": "str str str str fixed",
    "text": "chars chars chars chars int decimal double date ts",
    "day": "date date daytext daytext ts",
    "moment": "ts ts daytext date",
    "any": "bool number number str numtext fixed date ts",
}

COLUMNS = {
    "bool": "b", "tiny": "ti si", "int": "i id", "small": "id", "big": "bi", "float": "f",
    "double": "x", "decimal": "m w", "str": "s s num", "numtext": "num", "daytext": "ds",
    "date": "d", "ts": "ts", "fixed": "vc ch", "json": "js", "url": "url", "ints": "ai",
    "strs": "az", "map": "mp",
}  # fmt: skip

CONSTANTS = {
    "bool": "true ; false ; cast(null as boolean)",
    "tiny": "1Y ; -7Y ; 100Y ; 3S ; 20000S",
    "int": "0 ; 1 ; 2 ; -1 ; 7 ; -13 ; 255 ; 100000 ; 2147483647 ; cast(null as int)",
    "small": "0 ; 1 ; 2 ; 3 ; 5 ; 12 ; -1 ; -2 ; -7",
    "count": "0 ; 1 ; 2 ; 3 ; 8",
    "digits": "0 ; 1 ; 2 ; 3 ; -1 ; -2",
    "big": "0L ; 5L ; -9L ; 3000000000 ; 1709211845L",
    "seconds": "0 ; -1 ; 86399 ; 1709211845 ; 253402300799 ; -2208988800 ; 951782400L",
    "float": "cast(1.1 as float) ; cast(-8 as float) ; cast(0.5 as float)",
    "double": "0.5D ; -2.5D ; 3D ; 1e10 ; 1.005D ; 1.25E-5 ; 0D ; cast(null as double)",
    "decimal": "1.5 ; -0.25 ; 2.675 ; 100.0 ; 0.001 ; 12345678.9 ; 3BD ; cast(7.10 as decimal(10,3))",
    "str": """'' ; 'a' ; 'abc' ; 'Ab cD' ; ' x ' ; '春夏秋' ; 'a,b,c' ; 'a-1_B2' ; '12' ; 'o'
        'Straße é' ; 'a.b.c' ; cast(null as string)""",
    "numtext": "'1' ; '007' ; '-2.5' ; '1e2' ; ' 3' ; '' ; 'x' ; '.5' ; '3000000000'",
    "daytext": """'2024-02-29' ; '2023-01-31' ; '2024-12-30 08:09:10' ; '1999-1-5' ; 'soon' ; ''
        '2020-06-15 23:59:59.75' ; '20240229' ; '2024-03-10T02:30:00' ; '1900-01-01'""",
    "date": "date '2024-02-29' ; date '1970-01-01' ; date '2023-04-30' ; cast(null as date)",
    "ts": """timestamp '2024-02-29 00:00:00' ; timestamp '2024-11-03 01:30:00.25'
        timestamp '1960-05-06 12:00:01' ; cast(null as timestamp)""",
    "fixed": "cast('ab' as char(4)) ; cast('abcdef' as varchar(3)) ; cast('12' as varchar(9))",
    "json": r"""'{"a":[1,[2,3]],"b":{"c":1.0}}' ; '{"a":"q\\u0022\\u00e9","d":[{"e":null},{"e":2}]}' ; '7'""",
    "url": "'http://h.cn:80/p/q.php?x=1&k=v#r' ; 'https://h?x=9' ; 'file:///tmp/a' ; 'h.cn/p'",
    "ints": "array(3,1,2) ; array(7)",
    "strs": "array('b','a') ; array('x',null,'')",
    "map": "map('a',1,'b',2) ; map('k',0)",
    "sep": "',' ; '-' ; '' ; ' ' ; 'b' ; '.' ; '夏'",
    "regex": r"""'\\d+' ; '[a-c]' ; '\\s' ; '^.' ; '.$' ; '\\w+' ; ',' ; '(?i)h|B' ; '[^\\w-]' ; 'b*'
        '(?<=a).' ; '\\b' ; '[\\u4e00-\\u9fa5]' ; '\\p{Punct}' ; 'l{2}|\\.' ; '(.)\\1' ; '\\Q.\\E'
        '[a-z&&[^b]]+?' ; '\\D++' ; '\\p{IsHan}+' ; '|'""",
    "groups": r"""'(\\w)(\\w)' ; '([a-z]+)(\\d)?' ; '^(.*?)[ ,](.*)$' ; '(?<n>.)(?=(.))'""",
    "group": "0 ; 1 ; 2",
    "replacement": r"""'' ; '_' ; '[$0]' ; '\\$' ; '年'""",
    "like": r"""'%' ; 'a%' ; '%c' ; '%l%' ; '_' ; '%\\_%' ; '%\\%%' ; '_%,_%' ; 'abc' ; '%.%' ; '' ; '春_%'""",
    "format": """'yyyy-MM-dd' ; 'yyyyMMddHHmmss' ; 'yy/M/d h:m:s a' ; 'EEE MMM dd' ; 'EEEE, MMMM'
        'YYYY-ww' ; 'D u F W' ; 'HH:mm:ss.SSS' ; 'k K G' ; 'yyyy年MM月' ; "y'T'''Z" ; 'z XXX' ; 'S'""",
    "parsed": """'20240229','yyyyMMdd' ; '2024/2/9 7:05','yyyy/MM/dd HH:mm' ; '2024-03','yyyy-MM'
        '29 feb 24','dd MMM yy' ; '12:30 AM','hh:mm a' ; '2024-02-29 13:04:05','yyyy-MM-dd hh:mm:ss'
        '2024-02-29','yyyy-mm-dd' ; '2024-02-29','YYYY-MM-dd' ; '2024-02-29 junk','yyyy-MM-dd'
        '29/Feb/2024:13:04:05 +0800','dd/MMM/yyyy:HH:mm:ss Z' ; '2024-060','yyyy-DDD' ; 'x','yyyy'
        '2024-02-29T13:04:05.678-05:30',"yyyy-MM-dd'T'HH:mm:ss.SSSXXX" ; '0001-01-01','yyyy-MM-dd'
        'Thu Feb 29 13:04:05 PST 2024','EEE MMM dd HH:mm:ss zzz yyyy' ; '2024 10','yyyy ww'""",
    "zone": """'UTC' ; 'Asia/Shanghai' ; 'America/New_York' ; 'GMT+8' ; 'GMT-03:30' ; 'PST' ; 'PRC'
        'Europe/London' ; 'IST' ; 'nowhere'""",
    "unit": "'MM' ; 'MON' ; 'MONTH' ; 'YY' ; 'YYYY' ; 'YEAR' ; 'Q' ; 'QUARTER' ; 'DD'",
    "weekday": "'MO' ; 'tue' ; 'Friday' ; 'SU' ; 'x'",
    "field": "year ; quarter ; month ; week ; day ; dayofweek ; hour ; minute ; second",
    "interval": """interval '1' day ; interval '13' month ; interval '2' year ; interval '90' minute
        interval '1-2' year to month ; interval '1 02:03:04' day to second""",
    "path": """'$' ; '$.a' ; '$.b' ; '$.b.c' ; '$.d' ; '$.d[0]' ; '$.d[*]' ; '$.d[*].e' ; '$.d.e'
        '$[0].a' ; '$[*].a' ; '$.a[1][0]' ; '$.d[2].e' ; '$.z' ; 'a' ; '$.d[1].e[1]'""",
    "part": "'HOST' ; 'PATH' ; 'QUERY' ; 'REF' ; 'PROTOCOL' ; 'FILE' ; 'AUTHORITY' ; 'USERINFO' ; 'host'",
    "charset": "'UTF-8' ; 'UTF-16' ; 'UTF-16LE' ; 'utf-16be'",
    "bits": "224 ; 256 ; 384 ; 512 ; 0 ; 1",
    "base": "2 ; 10 ; 16 ; 36 ; -10",
    "compare": "= ; <> ; < ; <= ; > ; >= ; <=> ; != ; ==",
    "arith": "+ ; - ; *",
    "frame": """order by id ; order by id rows between 1 preceding and 1 following
        order by id rows between current row and unbounded following""",
}  # fmt: skip

# family -> result kind -> templates. `only` marks results that are not used as arguments.
TEMPLATES = {
    "operators": {
        "bool": """({number} {compare} {number}) ; ({numeric} {compare} {numeric})
            ({chars} {compare} {chars}) ; ({day} {compare} {day}) ; ({bool} {compare} {bool})
            ({bool} and {bool}) ; ({bool} or {bool}) ; (not {bool}) ; ({any} is null)
            ({any} is not null) ; isnull({any}) ; isnotnull({any})
            ({number} between {number} and {number}) ; ({str} not between {str} and {str})
            ({date} between {date} and {date}) ; ({int} in ({int}, {int}, 7))
            ({str} not in ({str}, 'abc')) ; ({numeric} in ({int}, {decimal}))""",
        "int": """({int} {arith} {int}) ; ({int} % {int}) ; (- {int}) ; ({int} & {int})
            ({int} | {tiny}) ; ({int} ^ {int}) ; (~ {int}) ; ({tiny} {arith} {int})""",
        "tiny": "({tiny} {arith} {tiny})",
        "big": "({big} {arith} {whole}) ; ({whole} div {whole}) ; ({big} % {whole}) ; ({big} & {whole})",
        "double": """({double} {arith} {numeric}) ; ({whole} / {whole}) ; ({double} / {number})
            ({numtext} {arith} {number}) ; ({double} % {number}) ; (- {double})""",
        "float": "({float} {arith} {float})",
        "decimal": """({decimal} {arith} {decimal}) ; ({decimal} {arith} {whole}) ; (- {decimal})
            ({decimal} / {decimal}) ; ({whole} / {decimal}) ; ({decimal} % {decimal})""",
        "only": """({numeric} {arith} {numeric}) ; ({numeric} / {numeric}) ; ({number} % {number})
            ({date} + {interval}) ; ({ts} - {interval}) ; ({ts} - {ts}) ; (+ {number})""",
    },
    "casts": {
        "bool": "cast({number} as boolean) ; cast({str} as boolean)",
        "tiny": "cast({numeric} as tinyint) ; cast({numeric} as smallint)",
        "int": "cast({numeric} as int) ; cast({bool} as int) ; cast({fixed} as int)",
        "big": "cast({numeric} as bigint) ; cast({ts} as bigint)",
        "float": "cast({numeric} as float)",
        "double": "cast({numeric} as double) ; cast({ts} as double) ; cast({bool} as double)",
        "decimal": """cast({numeric} as decimal(10,2)) ; cast({numeric} as decimal)
            cast({numeric} as decimal(38,10)) ; cast({numeric} as decimal(4,3))""",
        "str": "cast({any} as string) ; cast({number} as string) ; cast(cast({str} as binary) as string)",
        "fixed": "cast({any} as varchar(4)) ; cast({any} as char(6))",
        "date": "cast({day} as date)",
        "ts": "cast({day} as timestamp)",
        "only": "cast({seconds} as timestamp) ; cast({small} * 1.5 as timestamp) ; int({numeric}) ; string({any})",
    },
    "conditionals": {
        "int": "if({bool}, {int}, {int}) ; nvl({int}, {tiny}) ; nullif({int}, {int})",
        "str": """if({bool}, {str}, {text}) ; coalesce({str}, {text}, {str}) ; nvl({number}, {str})
            case when {bool} then {str} when {bool} then {str} end ; nullif({str}, {str})
            case {int} when {int} then {str} else {str} end ; greatest({str}, {str})""",
        "date": "coalesce({date}, {date}) ; least({date}, {date})",
        "only": """if({bool}, {number}, {number}) ; coalesce({number}, {number})
            case when {bool} then {number} else {number} end ; greatest({number}, {number})
            least({numeric}, {number}, {number}) ; if({bool}, {day}, {day}) ; assert_true(id > 0)""",
    },
    "maths": {
        "int": """abs({int}) ; pmod({int}, {int}) ; round({int}, {digits}) ; shiftleft({int}, {small})
            shiftright({int}, {small}) ; shiftrightunsigned({int}, {small}) ; negative({int})""",
        "big": "floor({double}) ; ceil({double}) ; ceiling({numtext}) ; factorial({small})",
        "double": """round({double}) ; round({double}, {digits}) ; bround({double}, {digits})
            abs({double}) ; sqrt({numeric}) ; sign({double}) ; pmod({double}, {number})
            degrees({double}) ; radians({double})""",
        "decimal": """round({decimal}, {digits}) ; round({decimal}) ; bround({decimal}, {digits})
            floor({decimal}) ; ceil({decimal}) ; abs({decimal}) ; pmod({decimal}, {decimal})""",
        "str": "bin({whole}) ; hex({whole}) ; hex({str}) ; conv({numtext}, 10, {base}) ; conv({str}, 16, {base})",
        "only": """exp({small}) ; ln({numeric}) ; log({number}) ; log({number}, {number}) ; log2({number})
            log10({number}) ; pow({number}, {small}) ; power({double}, {double}) ; cbrt({number})
            sin({number}) ; cos({number}) ; tan({number}) ; asin({number}) ; acos({number})
            atan({number}) ; (e() * pi()) ; sign({number}) ; positive({number}) ; abs({numeric})
            round({numeric}, {digits}) ; floor({number}) ; hex(unhex({numtext}))
            shiftleft({big}, {small}) ; mod({whole}, {whole}) ; trunc({number}, {digits}) ; trunc({number})""",
    },
    "collections": {
        "bool": "array_contains({ints}, {int}) ; array_contains({strs}, {str})",
        "int": "size({ints}) ; size({map}) ; size({strs}) ; {ints}[{count}] ; {map}['a']",
        "str": "{strs}[{count}] ; named_struct('p', {str}, 'q', {int}).p",
        "ints": "array({int}, {int}) ; sort_array({ints}) ; map_values({map})",
        "strs": "array({str}, {text}) ; sort_array({strs}) ; map_keys({map})",
        "map": "map('a', {int}, 'c', {int})",
        "only": "struct({any}, {any}) ; named_struct('p', {any}, 'q', {ints}) ; array({number}, {number})",
    },
    "dates": {
        "int": """year({day}) ; quarter({day}) ; month({day}) ; day({day}) ; dayofmonth({day})
            dayofweek({day}) ; weekofyear({day}) ; hour({moment}) ; minute({moment})
            second({moment}) ; datediff({day}, {day}) ; extract({field} from {ts})""",
        "big": """unix_timestamp({moment}) ; unix_timestamp({parsed}) ; to_unix_timestamp({parsed})
            unix_timestamp({daytext}, 'yyyy-MM-dd')""",
        "double": "months_between({day}, {day})",
        "date": "to_date({day}) ; date_add({day}, {small}) ; date_sub({day}, {small})",
        "daytext": """add_months({day}, {small}) ; last_day({day}) ; next_day({day}, {weekday})
            trunc({day}, {unit}) ; from_unixtime({seconds})""",
        "str": "date_format({day}, {format}) ; date_format({ts}, {format}) ; from_unixtime({seconds}, {format})",
        "ts": "from_utc_timestamp({moment}, {zone}) ; to_utc_timestamp({moment}, {zone})",
        "only": """from_unixtime({int}) ; floor_year({ts}) ; floor_quarter({ts}) ; floor_month({ts})
            floor_week({ts}) ; floor_day({ts}) ; floor_hour({ts}) ; floor_minute({ts})
            floor_second({ts}) ; from_utc_timestamp({seconds}, {zone})""",
    },
    "strings": {
        "int": """length({chars}) ; char_length({chars}) ; character_length({str}) ; ascii({text})
            octet_length({chars}) ; instr({text}, {sep}) ; locate({sep}, {text})
            locate({sep}, {str}, {small}) ; find_in_set({str}, {str}) ; field({str}, {str}, 'a', {str})
            field({int}, 7, {int}) ; levenshtein({chars}, {str})""",
        "str": """concat({text}, {text}) ; concat({str}, {any}, {str}) ; concat_ws({sep}, {chars}, {str})
            concat_ws({str}, {strs}, {str}) ; substr({text}, {small}) ; substr({text}, {small}, {small})
            substring({str}, {int}, {int}) ; substring_index({str}, {sep}, {small}) ; upper({text})
            lower({text}) ; ucase({chars}) ; lcase({str}) ; initcap({chars}) ; trim({text}) ; ltrim({chars})
            rtrim({chars}) ; lpad({text}, {count}, {str}) ; rpad({text}, {count}, {str})
            repeat({text}, {small}) ; reverse({text}) ; space({small}) ; replace({text}, {sep}, {str})
            translate({chars}, {str}, {str}) ; elt({small}, {str}, {text}) ; soundex({str})
            format_number({number}, {count}) ; format_number({number}, '#,##0.0#')
            printf('%s|%6s|%-4d|%05d', {any}, {str}, {int}, {int})
            printf('%.2f %,d %x %e %b%%', {double}, {big}, {int}, {double}, {bool})""",
        "strs": "split({text}, {regex}) ; split({str}, {sep})",
        "only": "chr({int} + 64) ; str_to_map({str}) ; str_to_map({str}, {sep}, '-')",
    },
    "patterns": {
        "bool": """({text} like {like}) ; ({str} not like {like}) ; ({str} like {str})
            ({chars} rlike {regex}) ; ({str} regexp {regex}) ; ({str} not rlike {regex})""",
        "str": """regexp_replace({text}, {regex}, {replacement}) ; regexp_replace({str}, {groups}, '$2x$1')
            regexp_extract({text}, {groups}, {group}) ; regexp_extract({str}, {groups})
            regexp_extract({str}, {regex}, 0)""",
    },
    "encodings": {
        "int": "hash({any}) ; hash({any}, {any}) ; hash({ints}, {map})",
        "big": "crc32({text})",
        "str": """md5({text}) ; sha1({text}) ; sha({str}) ; sha2({chars}, {bits})
            base64(cast({str} as binary)) ; hex(unbase64({str})) ; hex(encode({chars}, {charset}))
            decode(encode({str}, {charset}), 'UTF-16BE') ; decode(cast({str} as binary), 'ISO-8859-1')
            get_json_object({json}, {path}) ; get_json_object(js, {path}) ; parse_url({url}, {part})
            parse_url({url}, 'QUERY', 'x') ; mask({str}) ; mask({str}, 'U', 'l', '#', '*')
            mask_first_n({str}, {count}) ; mask_last_n({str}, {count}) ; mask_show_first_n({str})
            mask_show_last_n({str}, {count}) ; mask_hash({str})""",
        "only": "mask({whole}) ; mask_show_last_n({whole}, {count}) ; mask_first_n({int}, 2) ; mask({date})",
    },
    "aggregates": {
        "only": """count({any}) ; count(*) ; sum({numeric}) ; sum({decimal}) ; avg({numeric}) ; avg({decimal})
            min({any}) ; max({any}) ; variance({number}) ; var_samp({number}) ; stddev({number})
            stddev_samp({number}) ; covar_pop(id, {number}) ; covar_samp(id, {number}) ; corr(id, x)
            percentile({int}, 0.5) ; collect_list({any}) ; sort_array(collect_set({str}))""",
    },
    "windows": {
        "only": """sum({number}) over ({frame}) ; avg({decimal}) over ({frame}) ; count({any}) over ({frame})
            min({any}) over ({frame}) ; max({str}) over ({frame}) ; first_value({any}) over ({frame})
            last_value({any}) over ({frame}) ; lag({any}) over (order by id)
            lead({int}, {count}, {int}) over (order by id) ; lag({str}, 2, {str}) over (order by id)
            row_number() over (order by id) ; rank() over (order by b) ; dense_rank() over (order by b)
            percent_rank() over (order by b) ; cume_dist() over (order by b) ; ntile(4) over (order by id)""",
    },
}  # fmt: skip

HOLE = re.compile(r"(?<!\\p)\{([a-z]+)\}")
COLUMN = re.compile(rf"\b(?:{'|'.join(' '.join(COLUMNS.values()).split())})\b")
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"[^"]*\"""")


def fill(template: str, rng: random.Random, depth: int) -> str:
    return HOLE.sub(lambda hole: argument(hole[1], rng, depth), template)


def argument(kind: str, rng: random.Random, depth: int) -> str:
    while kind in UNIONS:
        kind = rng.choice(UNIONS[kind].split())
    calls = [call for family in TEMPLATES.values() for call in items(family.get(kind, ""))]
    if calls and depth > 0 and rng.random() < 0.25:
        return fill(rng.choice(calls), rng, depth - 1)
    if kind in COLUMNS and rng.random() < 0.55:
        return rng.choice(COLUMNS[kind].split())
    return rng.choice(items(CONSTANTS[kind]))


def generate(seed: int) -> Iterator[Expression]:
    """Distinct expressions, without end. Editing one template leaves the others' output alone."""
    seen: set[str] = set()
    for lap in range(1_000_000):
        for family, kinds in TEMPLATES.items():
            for template in items("\n".join(kinds.values())):
                sql = fill(template, random.Random(f"{seed} {lap} {template}"), depth=2)
                shape: Shape = "row" if COLUMN.search(QUOTED.sub("", sql)) else "constant"
                if family in ("aggregates", "windows"):
                    shape = "aggregate" if family == "aggregates" else "window"
                    if lap % 3:  # Each costs Hive a MapReduce job.
                        continue
                if sql not in seen:
                    seen.add(sql)
                    yield Expression(sql, family, shape)
