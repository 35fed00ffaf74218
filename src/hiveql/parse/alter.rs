//! ALTER, of a table, a view or a database.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Grammar;
use super::statement::REFUSED_OBJECTS;
use crate::error::Result;
use crate::hiveql::{Alter, AlterAction, Comparison, PartitionCondition, Position, Statement};

const REFUSED: &[&str] = &[
    "CONCATENATE",
    "COMPACT",
    "TOUCH",
    "ARCHIVE",
    "UNARCHIVE",
    "EXCHANGE PARTITION",
    "CLUSTERED BY",
    "SKEWED BY",
    "NOT CLUSTERED",
    "NOT SORTED",
    "NOT SKEWED",
    "NOT STORED",
    "SET SKEWED",
    "SET OWNER",
    "ADD CONSTRAINT",
    "DROP CONSTRAINT",
    "UPDATE STATISTICS",
    "UPDATE COLUMNS",
    "ENABLE",
    "DISABLE",
    "PARTITION COLUMN",
    "INTO",
];

impl Grammar<'_> {
    pub(super) fn alter(&mut self) -> Result<Statement> {
        self.refuse("ALTER", REFUSED_OBJECTS)?;
        let objects = ["TABLE", "VIEW", "DATABASE", "SCHEMA"];
        let object = self
            .eat_any(&objects)
            .ok_or_else(|| self.expected_one_of(&objects))?;
        if matches!(object, "DATABASE" | "SCHEMA") {
            let name = self.name()?;
            self.refuse("ALTER DATABASE ..", &["SET OWNER", "SET LOCATION"])?;
            self.expect("SET DBPROPERTIES")?;
            return Ok(Statement::AlterDatabase {
                name,
                properties: self.properties()?,
            });
        }
        let (view, table) = (object == "VIEW", self.table()?);
        if view && self.at("AS") {
            return self.view(table, true, false);
        }
        if self.eat("RECOVER PARTITIONS") {
            return Ok(Statement::Msck {
                table,
                add: true,
                drop: false,
            });
        }
        let partition = if self.at("PARTITION COLUMN") {
            Vec::new()
        } else {
            self.partition()?
        };
        self.refuse("ALTER TABLE ..", REFUSED)?;
        let action = self.alter_action(!partition.is_empty())?;
        Ok(Statement::Alter(Box::new(Alter {
            table,
            view,
            partition,
            action,
        })))
    }

    fn alter_action(&mut self, of_partition: bool) -> Result<AlterAction> {
        let verbs = ["ADD", "DROP", "RENAME", "CHANGE", "REPLACE", "SET", "UNSET"];
        Ok(
            match self
                .eat_any(&verbs)
                .ok_or_else(|| self.expected_one_of(&verbs))?
            {
                "ADD" if self.eat("COLUMNS") => AlterAction::AddColumns {
                    columns: self.columns(&mut Vec::new())?,
                    cascade: self.cascade(),
                },
                "ADD" => self.add_partitions()?,
                "DROP" => {
                    let if_exists = self.eat("IF EXISTS");
                    let partitions = self.list(|grammar| {
                        grammar.expect("PARTITION")?;
                        grammar.tuple(Self::partition_condition)
                    })?;
                    self.eat("PURGE");
                    AlterAction::DropPartitions {
                        if_exists,
                        partitions,
                    }
                }
                "RENAME" => {
                    self.expect("TO")?;
                    match (of_partition, self.at("PARTITION")) {
                        (true, true) => AlterAction::RenamePartition(self.partition()?),
                        (true, false) => return Err(self.expected("PARTITION")),
                        (false, _) => AlterAction::Rename(self.table()?),
                    }
                }
                "CHANGE" => {
                    self.eat("COLUMN");
                    let (old, (_, column)) = (self.name()?, self.column()?);
                    let position = match self.after("AFTER", Self::name)? {
                        Some(other) => Some(Position::After(other)),
                        None => self.eat("FIRST").then_some(Position::First),
                    };
                    AlterAction::ChangeColumn {
                        old,
                        column,
                        position,
                        cascade: self.cascade(),
                    }
                }
                "REPLACE" => {
                    self.expect("COLUMNS")?;
                    AlterAction::ReplaceColumns {
                        columns: self.columns(&mut Vec::new())?,
                        cascade: self.cascade(),
                    }
                }
                "SET" => self.alter_set()?,
                _ => {
                    self.expect("TBLPROPERTIES")?;
                    AlterAction::UnsetProperties {
                        if_exists: self.eat("IF EXISTS"),
                        keys: self.tuple(Self::string)?,
                    }
                }
            },
        )
    }

    fn add_partitions(&mut self) -> Result<AlterAction> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let mut partitions = Vec::new();
        while self.at("PARTITION") {
            partitions.push((self.partition()?, self.after("LOCATION", Self::string)?));
        }
        if partitions.is_empty() {
            return Err(self.expected_one_of(&["PARTITION", "COLUMNS"]));
        }
        Ok(AlterAction::AddPartitions {
            if_not_exists,
            partitions,
        })
    }

    fn partition_condition(&mut self) -> Result<PartitionCondition> {
        let column = self.name()?;
        let comparison = match self.peek(0) {
            Token::Eq => Comparison::Equal,
            Token::Neq => Comparison::NotEqual,
            Token::Lt => Comparison::Less,
            Token::LtEq => Comparison::LessOrEqual,
            Token::Gt => Comparison::Greater,
            Token::GtEq => Comparison::GreaterOrEqual,
            _ => return Err(self.expected("a comparison")),
        };
        self.advance();
        Ok(PartitionCondition {
            column,
            comparison,
            value: self.partition_value()?,
        })
    }

    fn alter_set(&mut self) -> Result<AlterAction> {
        let targets = [
            "TBLPROPERTIES",
            "SERDEPROPERTIES",
            "SERDE",
            "FILEFORMAT",
            "LOCATION",
        ];
        Ok(
            match self
                .eat_any(&targets)
                .ok_or_else(|| self.expected_one_of(&targets))?
            {
                "TBLPROPERTIES" => AlterAction::SetProperties(self.properties()?),
                "SERDEPROPERTIES" => AlterAction::SetSerde {
                    serde: None,
                    properties: self.properties()?,
                },
                "SERDE" => AlterAction::SetSerde {
                    serde: Some(self.string()?),
                    properties: self
                        .after("WITH SERDEPROPERTIES", Self::properties)?
                        .unwrap_or_default(),
                },
                "FILEFORMAT" => {
                    let format = self.stored_as()?;
                    self.refuse("SET FILEFORMAT ..", &["SERDE"])
                        .map_err(|error| error.help("name the format, as in SET FILEFORMAT ORC"))?;
                    AlterAction::SetFileFormat(format)
                }
                _ => AlterAction::SetLocation(self.string()?),
            },
        )
    }
}
