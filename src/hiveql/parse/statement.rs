//! Tells statements apart, and reads the short ones.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Grammar;
use crate::error::{Error, Result};
use crate::hiveql::{Describe, Load, Name, PartitionValues, Show, Statement};

const VERBS: &[&str] = &[
    "SELECT", "WITH", "FROM", "INSERT", "CREATE", "DROP", "ALTER", "TRUNCATE", "MSCK", "LOAD",
    "SHOW", "DESCRIBE", "EXPLAIN", "ANALYZE", "USE", "SET",
];

const REFUSED: &[&str] = &[
    "EXPORT",
    "IMPORT",
    "GRANT",
    "REVOKE",
    "LOCK",
    "UNLOCK",
    "START TRANSACTION",
    "COMMIT",
    "ROLLBACK",
    "ABORT TRANSACTIONS",
    "RELOAD",
    "REPL",
    "COMPILE",
    "KILL QUERY",
];

/// What CREATE, DROP and ALTER can name in Hive but not here.
pub(super) const REFUSED_OBJECTS: &[&str] = &[
    "FUNCTION",
    "TEMPORARY FUNCTION",
    "TEMPORARY MACRO",
    "INDEX",
    "ROLE",
    "MATERIALIZED VIEW",
    "TRANSACTIONAL TABLE",
];

const REFUSED_LISTS: &[&str] = &[
    "TABLE EXTENDED",
    "LOCKS",
    "INDEX",
    "INDEXES",
    "FORMATTED",
    "COMPACTIONS",
    "TRANSACTIONS",
    "CONF",
    "GRANT",
    "ROLES",
    "ROLE",
    "CURRENT ROLES",
    "PRINCIPALS",
    "CREATE DATABASE",
    "MATERIALIZED VIEWS",
];

impl Grammar<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        self.refuse("", &["MERGE", "UPDATE", "DELETE"])
            .map_err(|error| error.help("write the new rows with INSERT OVERWRITE"))?;
        self.refuse("", REFUSED)?;
        let rule = match self.word(0) {
            Some("select" | "with" | "from" | "insert" | "map" | "reduce") => {
                return self.query_or_insert();
            }
            None if self.peek(0) == &Token::LParen => return self.query_or_insert(),
            Some("create") => Self::create,
            Some("drop") => Self::drop_object,
            Some("alter") => Self::alter,
            Some("truncate") => Self::truncate,
            Some("msck") => Self::msck,
            Some("load") => Self::load,
            Some("show") => |grammar: &mut Self| grammar.show().map(Statement::Show),
            Some("describe" | "desc") => Self::describe,
            Some("explain") => Self::explain,
            Some("analyze") => Self::analyze,
            Some("use") => |grammar: &mut Self| grammar.name().map(Statement::Use),
            word => {
                return Err(self
                    .expected("a statement")
                    .suggest(word.unwrap_or_default(), VERBS));
            }
        };
        self.advance();
        rule(self)
    }

    fn drop_object(&mut self) -> Result<Statement> {
        self.refuse("DROP", REFUSED_OBJECTS)?;
        let objects = ["TABLE", "VIEW", "DATABASE", "SCHEMA"];
        let object = self
            .eat_any(&objects)
            .ok_or_else(|| self.expected_one_of(&objects))?;
        let if_exists = self.eat("IF EXISTS");
        Ok(match object {
            "TABLE" => {
                let table = self.table()?;
                self.eat("PURGE");
                Statement::DropTable { table, if_exists }
            }
            "VIEW" => Statement::DropView {
                view: self.table()?,
                if_exists,
            },
            _ => Statement::DropDatabase {
                name: self.name()?,
                if_exists,
                cascade: self.cascade(),
            },
        })
    }

    pub(super) fn cascade(&mut self) -> bool {
        self.eat_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE")
    }

    fn truncate(&mut self) -> Result<Statement> {
        self.expect("TABLE")?;
        let (table, partition) = (self.table()?, self.partition()?);
        self.refuse("TRUNCATE TABLE ..", &["COLUMNS"])?;
        Ok(Statement::Truncate { table, partition })
    }

    fn msck(&mut self) -> Result<Statement> {
        let repair = self.eat("REPAIR");
        self.expect("TABLE")?;
        let table = self.table()?;
        self.refuse("MSCK ..", &["PARTITION"])?;
        let mode = self
            .eat_any(&["ADD PARTITIONS", "DROP PARTITIONS", "SYNC PARTITIONS"])
            .unwrap_or("ADD");
        Ok(Statement::Msck {
            table,
            add: repair && !mode.starts_with("DROP"),
            drop: repair && !mode.starts_with("ADD"),
        })
    }

    fn analyze(&mut self) -> Result<Statement> {
        self.expect("TABLE")?;
        let table = self.table()?;
        self.open_partition()?;
        self.expect("COMPUTE STATISTICS")?;
        if self.eat("FOR COLUMNS") && self.peek(0) != &Token::EOF {
            self.list(Self::name)?;
        }
        self.eat_any(&["NOSCAN", "PARTIALSCAN"]);
        Ok(Statement::Analyze(table))
    }

    fn load(&mut self) -> Result<Statement> {
        self.expect("DATA")?;
        let local = self.eat("LOCAL");
        self.expect("INPATH")?;
        let mark = self.mark();
        let (path, path_place) = (self.string()?, self.since(mark));
        let overwrite = self.eat("OVERWRITE");
        self.expect("INTO TABLE")?;
        let (table, partition) = (self.table()?, self.partition()?);
        Ok(Statement::Load(Load {
            local,
            path,
            path_place,
            overwrite,
            table,
            partition,
        }))
    }

    fn show(&mut self) -> Result<Show> {
        self.refuse("SHOW", REFUSED_LISTS)?;
        let lists = [
            "DATABASES",
            "SCHEMAS",
            "TABLES",
            "VIEWS",
            "PARTITIONS",
            "COLUMNS",
            "CREATE TABLE",
            "TBLPROPERTIES",
            "FUNCTIONS",
        ];
        Ok(
            match self
                .eat_any(&lists)
                .ok_or_else(|| self.expected_one_of(&lists))?
            {
                "TABLES" => Show::Tables {
                    database: self.in_database()?,
                    pattern: self.pattern()?,
                },
                "VIEWS" => Show::Views {
                    database: self.in_database()?,
                    pattern: self.pattern()?,
                },
                "PARTITIONS" => Show::Partitions {
                    table: self.table()?,
                    partition: self.partition()?,
                },
                "COLUMNS" => {
                    self.eat_any(&["FROM", "IN"])
                        .ok_or_else(|| self.expected("FROM or IN"))?;
                    let mut table = self.table()?;
                    table.database = self.in_database()?.map(|name| name.text).or(table.database);
                    Show::Columns(table)
                }
                "CREATE TABLE" => Show::CreateTable(self.table()?),
                "TBLPROPERTIES" => Show::Properties {
                    table: self.table()?,
                    key: (self.peek(0) == &Token::LParen)
                        .then(|| self.parenthesized(Self::string))
                        .transpose()?,
                },
                "FUNCTIONS" => Show::Functions {
                    pattern: self.pattern()?,
                },
                _ => Show::Databases {
                    pattern: self.pattern()?,
                },
            },
        )
    }

    fn in_database(&mut self) -> Result<Option<Name>> {
        self.eat_any(&["IN", "FROM"])
            .map(|_| self.name())
            .transpose()
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        if !self.eat("LIKE") && self.peek(0) == &Token::EOF {
            return Ok(None);
        }
        Ok(Some(if self.at_string() {
            self.string()?
        } else {
            self.name()?.text
        }))
    }

    fn describe(&mut self) -> Result<Statement> {
        // Each of these words is a table's name if nothing follows it.
        let followed = !matches!(self.peek(1), Token::EOF | Token::Period);
        if followed && self.eat_any(&["DATABASE", "SCHEMA"]).is_some() {
            let extended = self.eat("EXTENDED");
            return Ok(Statement::DescribeDatabase {
                name: self.name()?,
                extended,
            });
        }
        if followed && self.eat("FUNCTION") {
            self.eat("EXTENDED");
            let place = self.here();
            let text = match self.peek(0) {
                Token::EOF => return Err(self.expected("a function")),
                Token::SingleQuotedString(text) => text.to_lowercase(),
                Token::Word(word) => word.value.clone(),
                operator => operator.to_string(),
            };
            self.advance();
            return Ok(Statement::DescribeFunction(Name { text, place }));
        }
        let detailed = followed && self.eat_any(&["EXTENDED", "FORMATTED"]).is_some();
        let (table, partition) = (self.table()?, self.partition()?);
        let column = (self.peek(0) != &Token::EOF)
            .then(|| self.name())
            .transpose()?;
        Ok(Statement::Describe(Describe {
            table,
            partition,
            column,
            detailed,
        }))
    }

    fn explain(&mut self) -> Result<Statement> {
        self.refuse(
            "EXPLAIN",
            &[
                "DEPENDENCY",
                "AUTHORIZATION",
                "VECTORIZATION",
                "LOCKS",
                "AST",
                "EXPLAIN",
            ],
        )?;
        if !self.at("ANALYZE TABLE") {
            self.refuse("EXPLAIN", &["ANALYZE"])?;
        }
        self.eat_any(&["EXTENDED", "FORMATTED", "LOGICAL", "CBO"]);
        Ok(Statement::Explain(Box::new(self.nested(Self::statement)?)))
    }

    /// `[PARTITION (a='x', ..)]`, with a value for each column.
    pub(super) fn partition(&mut self) -> Result<PartitionValues> {
        let values = self.open_partition()?;
        match values.iter().find(|(_, value)| value.is_none()) {
            Some((name, _)) => Err(Error::invalid(format!(
                "the partition column `{name}` needs a value here"
            ))
            .at(name.place.clone())),
            None => Ok(values),
        }
    }

    /// `[PARTITION (a='x', b, ..)]`.
    pub(super) fn open_partition(&mut self) -> Result<PartitionValues> {
        if !self.eat("PARTITION") {
            return Ok(Vec::new());
        }
        let values = self.tuple(|grammar| {
            let name = grammar.name()?;
            Ok((
                name,
                grammar
                    .eat_token(&Token::Eq)
                    .then(|| grammar.partition_value())
                    .transpose()?,
            ))
        })?;
        Name::check_distinct(values.iter().map(|(name, _)| name))?;
        Ok(values)
    }

    /// A constant, as the text that names a partition.
    pub(super) fn partition_value(&mut self) -> Result<String> {
        if matches!(self.peek(1), Token::SingleQuotedString(_)) {
            self.eat_any(&["DATE", "TIMESTAMP"]);
        }
        if self.at_string() {
            return self.string();
        }
        let sign = if self.eat_token(&Token::Minus) {
            "-"
        } else {
            ""
        };
        let value = match (self.peek(0), self.word(0)) {
            (Token::Number(number, _), _) => {
                format!("{sign}{}", number.trim_end_matches(char::is_alphabetic))
            }
            (_, Some(word @ ("true" | "false"))) if sign.is_empty() => word.to_owned(),
            _ => {
                return Err(self.expected("a constant").help(
                    "for a computed value, write PARTITION (column) and select the value last",
                ));
            }
        };
        self.advance();
        if matches!(self.peek(0), Token::Minus | Token::Div) {
            return Err(self.expected("`)`").help("put the value in quotes"));
        }
        Ok(value)
    }
}
