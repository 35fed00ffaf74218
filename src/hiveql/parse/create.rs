//! CREATE, with the columns, types and storage clauses that ALTER shares.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::statement::REFUSED_OBJECTS;
use super::{Grammar, Settings};
use crate::error::{Error, Result};
use crate::hiveql::{
    Buckets, CreateDatabase, CreateTable, CreateView, Name, Properties, Statement, Storage,
    StoredAs, TableRef, Variables,
};
use crate::types::{Column, HiveType};

const TYPES: &[&str] = &[
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal",
    "string",
    "varchar",
    "char",
    "binary",
    "date",
    "timestamp",
    "array",
    "map",
    "struct",
];

/// The clauses of `ROW FORMAT DELIMITED`, and the keys that Hive keeps them under.
const DELIMITERS: [(&str, &[&str]); 6] = [
    (
        "FIELDS TERMINATED BY",
        &["field.delim", "serialization.format"],
    ),
    ("ESCAPED BY", &["escape.delim"]),
    ("COLLECTION ITEMS TERMINATED BY", &["colelction.delim"]),
    ("MAP KEYS TERMINATED BY", &["mapkey.delim"]),
    ("LINES TERMINATED BY", &["line.delim"]),
    ("NULL DEFINED AS", &["serialization.null.format"]),
];

const TABLE_CLAUSES: &[&str] = &[
    "COMMENT",
    "PARTITIONED BY",
    "CLUSTERED BY",
    "ROW FORMAT",
    "STORED AS",
    "LOCATION",
    "TBLPROPERTIES",
];

impl Grammar<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        self.refuse("CREATE", REFUSED_OBJECTS)?;
        if self.eat_any(&["DATABASE", "SCHEMA"]).is_some() {
            return Ok(Statement::CreateDatabase(CreateDatabase {
                if_not_exists: self.eat("IF NOT EXISTS"),
                name: self.name()?,
                comment: self.comment()?,
                location: self.after("LOCATION", Self::string)?,
                properties: self
                    .after("WITH DBPROPERTIES", Self::properties)?
                    .unwrap_or_default(),
            }));
        }
        if let Some(words) = self.eat_any(&["VIEW", "OR REPLACE VIEW"]) {
            let if_not_exists = self.eat("IF NOT EXISTS");
            let name = self.table()?;
            return self.view(name, words != "VIEW", if_not_exists);
        }
        let (temporary, external) = (self.eat("TEMPORARY"), self.eat("EXTERNAL"));
        if !self.eat("TABLE") {
            let choices: &[_] = if temporary || external {
                &["TABLE"]
            } else {
                &["TABLE", "VIEW", "DATABASE"]
            };
            return Err(self.expected_one_of(choices));
        }
        Ok(Statement::CreateTable(Box::new(
            self.create_table(temporary, external)?,
        )))
    }

    /// What follows a view's name.
    pub(super) fn view(
        &mut self,
        name: TableRef,
        or_replace: bool,
        if_not_exists: bool,
    ) -> Result<Statement> {
        let mut columns = Vec::new();
        if self.peek(0) == &Token::LParen {
            columns = self.tuple(|grammar| Ok((grammar.name()?, grammar.comment()?)))?;
            Name::check_distinct(columns.iter().map(|(name, _)| name))?;
        }
        let comment = self.comment()?;
        self.refuse("CREATE VIEW ..", &["PARTITIONED ON"])?;
        let properties = self
            .after("TBLPROPERTIES", Self::properties)?
            .unwrap_or_default();
        self.expect("AS")?;
        let mark = self.mark();
        // The catalog keeps the text, which must mean the same in a session with other settings.
        self.settings = Settings::from(&Variables::default());
        let query = self.query()?;
        let sql = self.text.sql()[self.bytes(mark, self.mark() - 1)].to_owned();
        let view = CreateView {
            name,
            or_replace,
            if_not_exists,
            columns,
            comment,
            properties,
            query,
            sql,
        };
        Ok(Statement::CreateView(Box::new(view)))
    }

    fn create_table(&mut self, temporary: bool, external: bool) -> Result<CreateTable> {
        let mut table = CreateTable {
            if_not_exists: self.eat("IF NOT EXISTS"),
            name: self.table()?,
            external,
            temporary,
            like: self.after("LIKE", Self::table)?,
            columns: Vec::new(),
            query: None,
            comment: None,
            partition_columns: Vec::new(),
            buckets: None,
            storage: Storage::default(),
            location: None,
            properties: Vec::new(),
        };
        let mut names = Vec::new();
        if table.like.is_none() && self.peek(0) == &Token::LParen {
            table.columns = self.columns(&mut names)?;
        }
        self.table_clauses(&mut table, &mut names)?;
        table.query = self.after("AS", Self::query)?;
        if table.query.is_none() && self.peek(0) != &Token::EOF {
            let error = self.expected("a clause of CREATE TABLE");
            return Err(error.suggest(
                self.word(0).unwrap_or_default(),
                TABLE_CLAUSES.iter().flat_map(|c| c.split(' ').next()),
            ));
        }
        let fault = match (&table.query, &table.like) {
            (Some(_), Some(_)) => "CREATE TABLE takes LIKE or AS, not both",
            (Some(_), _) if !table.columns.is_empty() => {
                "CREATE TABLE .. AS takes its columns from the query"
            }
            (Some(_), _) if !table.partition_columns.is_empty() => {
                "CREATE TABLE .. AS cannot make a partitioned table"
            }
            (_, Some(_)) if !table.partition_columns.is_empty() => {
                "CREATE TABLE .. LIKE cannot add partition columns"
            }
            (None, None) if table.columns.is_empty() => "CREATE TABLE needs columns, LIKE or AS",
            _ => return Ok(table),
        };
        Err(Error::invalid(fault).at(table.name.place))
    }

    /// Hive wants these in a fixed order; any order means the same.
    fn table_clauses(&mut self, table: &mut CreateTable, names: &mut Vec<Name>) -> Result<()> {
        let mut seen = Vec::new();
        loop {
            self.refuse("", &["SKEWED BY"])?;
            self.refuse("a storage handler named with", &["STORED BY"])?;
            let mark = self.mark();
            let Some(clause) = self.eat_any(TABLE_CLAUSES) else {
                return Ok(());
            };
            if seen.contains(&clause) {
                return Err(Error::invalid(format!("{clause} is given twice")).at(self.since(mark)));
            }
            seen.push(clause);
            match clause {
                "COMMENT" => table.comment = Some(self.string()?),
                "PARTITIONED BY" => table.partition_columns = self.columns(names)?,
                "CLUSTERED BY" => table.buckets = Some(self.buckets(&table.columns)?),
                "ROW FORMAT" => self.row_format(&mut table.storage)?,
                "STORED AS" => table.storage.stored_as = Some(self.stored_as()?),
                "LOCATION" => table.location = Some(self.string()?),
                _ => table.properties = self.properties()?,
            }
            if matches!(clause, "ROW FORMAT" | "STORED AS") {
                let place = self.since(mark);
                table.storage.place.get_or_insert(place.clone()).range.end = place.range.end;
            }
        }
    }

    fn buckets(&mut self, known: &[Column]) -> Result<Buckets> {
        let columns = self.tuple(Self::name)?;
        let sorted = self.after("SORTED BY", |grammar| {
            grammar.tuple(|grammar| {
                let name = grammar.name()?;
                grammar.eat_any(&["ASC", "DESC"]);
                Ok(name)
            })
        })?;
        let known = || known.iter().map(|column| &column.name);
        if let Some(name) = columns
            .iter()
            .chain(sorted.iter().flatten())
            .find(|name| !known().any(|k| *k == name.text))
        {
            let error = Error::invalid(format!("the table has no column `{name}`"));
            return Err(error.suggest(&name.text, known()).at(name.place.clone()));
        }
        self.expect("INTO")?;
        let count = self.integer()?;
        self.expect("BUCKETS")?;
        Ok(Buckets { columns, count })
    }

    fn row_format(&mut self, storage: &mut Storage) -> Result<()> {
        if self.eat("SERDE") {
            storage.serde = Some(self.string()?);
            storage.serde_properties = self
                .after("WITH SERDEPROPERTIES", Self::properties)?
                .unwrap_or_default();
            return Ok(());
        }
        if !self.eat("DELIMITED") {
            return Err(self.expected_one_of(&["DELIMITED", "SERDE"]));
        }
        let starts = |grammar: &Self, words: &str| {
            words.split(' ').next().is_some_and(|word| grammar.at(word))
        };
        while let Some((words, keys)) = DELIMITERS.iter().find(|(words, _)| starts(self, words)) {
            self.expect(words)?;
            let value = self.string()?;
            storage
                .serde_properties
                .extend(keys.iter().map(|key| ((*key).to_owned(), value.clone())));
        }
        Ok(())
    }

    pub(super) fn stored_as(&mut self) -> Result<StoredAs> {
        let Some(input) = self.after("INPUTFORMAT", Self::string)? else {
            return Ok(StoredAs::Named(self.name()?.text));
        };
        self.expect("OUTPUTFORMAT")?;
        Ok(StoredAs::Classes {
            input,
            output: self.string()?,
        })
    }

    /// `('key' = 'value', ..)`.
    pub(super) fn properties(&mut self) -> Result<Properties> {
        self.tuple(|grammar| {
            let key = grammar.string()?;
            grammar.expect_token(&Token::Eq)?;
            Ok((key, grammar.string()?))
        })
    }

    fn comment(&mut self) -> Result<Option<String>> {
        self.after("COMMENT", Self::string)
    }

    /// `(name type, ..)`. `names` has the table's other columns, and gets these.
    pub(super) fn columns(&mut self, names: &mut Vec<Name>) -> Result<Vec<Column>> {
        let entries = self.tuple(|grammar| {
            if grammar.constraint()? {
                Ok(None)
            } else {
                grammar.column().map(Some)
            }
        })?;
        let (own, columns): (Vec<_>, _) = entries.into_iter().flatten().unzip();
        names.extend(own);
        Name::check_distinct(names.iter())?;
        Ok(columns)
    }

    /// Skips a key, which Hive records but never enforces.
    fn constraint(&mut self) -> Result<bool> {
        self.after("CONSTRAINT", Self::name)?;
        let Some(kind) = self.eat_any(&["PRIMARY KEY", "FOREIGN KEY"]) else {
            return Ok(false);
        };
        self.tuple(Self::name)?;
        if kind == "FOREIGN KEY" {
            self.expect("REFERENCES")?;
            self.table()?;
            self.tuple(Self::name)?;
        }
        self.expect("DISABLE NOVALIDATE")?;
        self.eat_any(&["RELY", "NORELY"]);
        Ok(true)
    }

    pub(super) fn column(&mut self) -> Result<(Name, Column)> {
        let name = self.name()?;
        let mut column = Column::new(&name.text, self.hive_type()?);
        self.refuse(
            "the column constraint",
            &[
                "NOT NULL",
                "DEFAULT",
                "PRIMARY KEY",
                "UNIQUE",
                "CHECK",
                "CONSTRAINT",
            ],
        )?;
        column.comment = self.comment()?;
        Ok((name, column))
    }

    pub(super) fn hive_type(&mut self) -> Result<HiveType> {
        self.refuse("the type", &["UNIONTYPE", "TIMESTAMP WITH", "INTERVAL"])?;
        let mark = self.mark();
        if self.word(0).is_none() {
            return Err(self.expected("a type"));
        }
        let name = self.name()?;
        Ok(match name.text.as_str() {
            "boolean" => HiveType::Boolean,
            "tinyint" => HiveType::TinyInt,
            "smallint" => HiveType::SmallInt,
            "int" | "integer" => HiveType::Int,
            "bigint" => HiveType::BigInt,
            "float" => HiveType::Float,
            "double" => {
                self.eat("PRECISION");
                HiveType::Double
            }
            "decimal" | "numeric" => {
                let (mut precision, mut scale) = (10, 0);
                if self.eat_token(&Token::LParen) {
                    precision = self.integer()?;
                    if self.eat_token(&Token::Comma) {
                        scale = self.integer()?;
                    }
                    self.expect_token(&Token::RParen)?;
                }
                HiveType::decimal(precision, scale).map_err(|error| error.at(self.since(mark)))?
            }
            "string" => HiveType::String,
            "varchar" => HiveType::Varchar(self.length(&name, 65_535)?),
            "char" => HiveType::Char(self.length(&name, 255)?),
            "binary" => HiveType::Binary,
            "date" => HiveType::Date,
            "timestamp" => HiveType::Timestamp,
            "array" => HiveType::Array(Box::new(self.angled(Self::hive_type)?)),
            "map" => self.angled(Self::map_type)?,
            "struct" => self.angled(Self::struct_type)?,
            other => {
                let error =
                    Error::invalid(format!("Hive has no type `{other}`")).at(name.place.clone());
                return Err(match other {
                    "datetime" => error.help("use `timestamp`"),
                    "text" => error.help("use `string`"),
                    "long" => error.help("use `bigint`"),
                    _ => error.suggest(other, TYPES),
                });
            }
        })
    }

    fn length(&mut self, name: &Name, most: u32) -> Result<u32> {
        let mark = self.mark();
        match self.parenthesized(Self::integer)? {
            length if (1..=most).contains(&length) => Ok(length),
            _ => Err(
                Error::invalid(format!("the length of a {name} is from 1 to {most}"))
                    .at(self.since(mark)),
            ),
        }
    }

    fn angled<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::Lt)?;
        let value = self.nested(rule)?;
        self.expect_token(&Token::Gt)?;
        Ok(value)
    }

    fn map_type(&mut self) -> Result<HiveType> {
        let mark = self.mark();
        let key = self.hive_type()?;
        if key.is_nested() {
            return Err(
                Error::invalid("a map's key cannot be an array, a map or a struct")
                    .at(self.since(mark)),
            );
        }
        self.expect_token(&Token::Comma)?;
        Ok(HiveType::Map(Box::new(key), Box::new(self.hive_type()?)))
    }

    fn struct_type(&mut self) -> Result<HiveType> {
        let fields = self.list(|grammar| {
            let name = grammar.name()?;
            grammar.expect_token(&Token::Colon)?;
            let ty = grammar.hive_type()?;
            grammar.comment()?;
            Ok((name, ty))
        })?;
        Name::check_distinct(fields.iter().map(|(name, _)| name))?;
        Ok(HiveType::Struct(
            fields
                .into_iter()
                .map(|(name, ty)| (name.text, ty))
                .collect(),
        ))
    }
}
