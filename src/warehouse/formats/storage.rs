//! From the storage clauses of DDL to a [`Format`].
//!
//! A serde or an input format that lalian does not implement is refused by name, never read as
//! something else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CsvOptions, Format, JsonOptions, TextOptions};
use crate::error::{Error, Result};

/// Serde or table properties.
pub type Properties = BTreeMap<String, String>;

/// The storage clauses of a table as its DDL gives them. The default is Hive's: delimited text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Storage {
    /// The word after `STORED AS`, in any case.
    pub stored_as: Option<String>,
    /// The class after `ROW FORMAT SERDE`.
    pub serde: Option<String>,
    /// The class after `INPUTFORMAT`.
    pub input_format: Option<String>,
    /// The class after `OUTPUTFORMAT`.
    pub output_format: Option<String>,
    /// `WITH SERDEPROPERTIES`, and `ROW FORMAT DELIMITED` under Hive's names: `field.delim`,
    /// `escape.delim`, `colelction.delim`, `mapkey.delim`, `line.delim` and
    /// `serialization.null.format`.
    pub serde_properties: Properties,
}

const DELIMITED_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const CSV_SERDE: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
const JSON_SERDES: [&str; 2] = [
    "org.apache.hive.hcatalog.data.JsonSerDe",
    "org.apache.hadoop.hive.serde2.JsonSerDe",
];

/// A kind of file, with the Java classes by which Hive knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Container {
    word: &'static str,
    serde: &'static str,
    input: &'static str,
    output: &'static str,
}

const TEXT: Container = Container {
    word: "TEXTFILE",
    serde: DELIMITED_SERDE,
    input: "org.apache.hadoop.mapred.TextInputFormat",
    output: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
};
const PARQUET: Container = Container {
    word: "PARQUET",
    serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    input: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    output: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
};
const ORC: Container = Container {
    word: "ORC",
    serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    input: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    output: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
};

impl Storage {
    /// `STORED AS word`, with nothing else.
    #[cfg(test)]
    pub fn stored_as(word: &str) -> Self {
        Self {
            stored_as: Some(word.to_owned()),
            ..Self::default()
        }
    }

    fn container(&self) -> Result<Container> {
        if let Some(word) = &self.stored_as {
            return match word.to_uppercase().as_str() {
                "TEXTFILE" | "JSONFILE" => Ok(TEXT),
                "PARQUET" | "PARQUETFILE" => Ok(PARQUET),
                "ORC" | "ORCFILE" => Ok(ORC),
                other => Err(Error::unsupported(format!("STORED AS {other}"))
                    .help("the formats are TEXTFILE, JSONFILE, PARQUET and ORC")),
            };
        }
        let Some(input) = &self.input_format else {
            return Ok(TEXT);
        };
        let container = [TEXT, PARQUET, ORC]
            .into_iter()
            .find(|container| container.input == input)
            .ok_or_else(|| {
                Error::unsupported(format!("the input format {input}"))
                    .help("use STORED AS TEXTFILE, PARQUET or ORC")
            })?;
        match self.output_format.as_deref() {
            Some("org.apache.hadoop.hive.ql.io.IgnoreKeyTextOutputFormat") if container == TEXT => {
                Ok(container)
            }
            Some(output) if output != container.output => Err(Error::unsupported(format!(
                "the output format {output} with the input format {input}"
            ))),
            _ => Ok(container),
        }
    }
}

impl Format {
    /// The format that `storage` names. As in Hive, a table property overrides a serde property.
    pub fn new(storage: &Storage, table_properties: &Properties) -> Result<Self> {
        let container = storage.container()?;
        let is_json_file = |word: &String| word.eq_ignore_ascii_case("JSONFILE");
        let serde = match &storage.serde {
            Some(serde) => serde,
            None if storage.stored_as.as_ref().is_some_and(is_json_file) => JSON_SERDES[0],
            None => container.serde,
        };
        let mut properties = storage.serde_properties.clone();
        properties.extend(table_properties.clone());
        let by_position = properties.get("parquet.column.index.access");
        if by_position.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(Error::unsupported("parquet.column.index.access=true"));
        }
        let (format, wanted) = match serde {
            DELIMITED_SERDE => (Self::Text(TextOptions::new(&properties)?), TEXT),
            CSV_SERDE => (Self::OpenCsv(CsvOptions::new(&properties)?), TEXT),
            _ if JSON_SERDES.contains(&serde) => (Self::Json(JsonOptions::new(&properties)?), TEXT),
            _ if serde == PARQUET.serde => (Self::Parquet, PARQUET),
            _ if serde == ORC.serde => (Self::Orc, ORC),
            _ => {
                return Err(
                    Error::unsupported(format!("the serde {serde}")).help(format!(
                        "text tables may use ROW FORMAT DELIMITED, {CSV_SERDE} or {}",
                        JSON_SERDES[0]
                    )),
                );
            }
        };
        if wanted != container {
            return Err(Error::invalid(format!(
                "the serde {serde} cannot read files stored as {}",
                container.word
            ))
            .help(format!("write STORED AS {}", wanted.word)));
        }
        Ok(format)
    }

    /// The serde, input format and output format classes, as `SHOW CREATE TABLE` prints them.
    pub fn classes(&self) -> [&'static str; 3] {
        let (serde, container) = match self {
            Self::Text(_) => (DELIMITED_SERDE, TEXT),
            Self::OpenCsv(_) => (CSV_SERDE, TEXT),
            Self::Json(_) => (JSON_SERDES[0], TEXT),
            Self::Parquet => (PARQUET.serde, PARQUET),
            Self::Orc => (ORC.serde, ORC),
        };
        [serde, container.input, container.output]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(storage: &Storage) -> Result<Format> {
        Format::new(storage, &Properties::new())
    }

    #[test]
    fn the_classes_that_a_format_prints_name_it_again() {
        for word in ["textfile", "JsonFile", "PARQUET", "orc"] {
            let named = format(&Storage::stored_as(word)).unwrap();
            let [serde, input, output] = named.classes().map(|class| Some(class.to_owned()));
            let storage = Storage {
                serde,
                input_format: input,
                output_format: output,
                ..Storage::default()
            };
            assert_eq!(format(&storage).unwrap(), named);
        }
    }

    #[test]
    fn unknown_storage_is_refused_by_name() {
        let regex = Storage {
            serde: Some("org.apache.hadoop.hive.serde2.RegexSerDe".into()),
            ..Storage::default()
        };
        let lzo = Storage {
            input_format: Some("com.hadoop.mapred.DeprecatedLzoTextInputFormat".into()),
            ..Storage::default()
        };
        for (storage, name) in [
            (regex, "RegexSerDe"),
            (lzo, "DeprecatedLzoTextInputFormat"),
            (Storage::stored_as("avro"), "AVRO"),
        ] {
            let message = format(&storage).unwrap_err().to_string();
            assert!(message.contains(name) && message.contains("is not supported"));
        }
    }
}
