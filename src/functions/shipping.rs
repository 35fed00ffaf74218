//! Scalar functions on their way to another process.
//!
//! A kernel goes as its [`Recipe`], and a library's function as its place in a list. Neither goes
//! by name alone, since DataFusion's `concat` is not Spark's.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{Expr, ScalarUDF, Volatility, ident, lit};
use datafusion::physical_expr::expressions as physical;
use datafusion_spark::function::{hash, string};
use serde::{Deserialize, Serialize};

use super::kernel::Kernel;
use super::recipe::{Builder, Origin, Recipe};
use super::{Env, FAMILIES, aggregate, table, volatile_kernel, window};
use crate::error::{Error, Result};
use crate::types::Parcel;

/// The functions of others that our builders or DataFusion's rewrites put in a plan.
static LIBRARY: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut all = vec![string::concat(), hash::crc32(), hash::sha1(), hash::sha2()];
    all.extend(SessionStateDefaults::default_scalar_functions());
    all
});

#[derive(Serialize, Deserialize)]
enum Facts {
    Library(usize),
    Kernel {
        builder: Builder,
        zone: String,
        number: usize,
        ty: String,
    },
}

/// What [`unpack`] needs, besides its name, to make `function` again.
pub fn pack(function: &ScalarUDF) -> Result<Parcel> {
    let name = function.name();
    let stays = || Error::Data(format!("only the client can compute `{name}`"));
    let Some(kernel) = Kernel::of(function) else {
        let position = LIBRARY.iter().position(|known| **known == *function);
        return Parcel::of(&Facts::Library(position.ok_or_else(stays)?));
    };
    // Each task would begin a seeded sequence anew, and would see its own machine's user.
    if name.starts_with("rand[") || function.signature().volatility == Volatility::Stable {
        return Err(stays());
    }
    let Origin { recipe, number } = kernel.origin.as_ref().ok_or_else(stays)?;
    let (mut fields, mut exprs) = (Vec::new(), Vec::new());
    for (at, (ty, constant)) in recipe.args.iter().enumerate() {
        let name = format!("${at}");
        exprs.push(match constant {
            Some(value) => physical::lit(value.clone()),
            None => Arc::new(physical::Column::new(&name, at)),
        });
        fields.push(Field::new(name, ty.clone(), true));
    }
    let facts = Facts::Kernel {
        builder: recipe.builder.clone(),
        zone: recipe.zone.to_string(),
        number: *number,
        ty: kernel.ty.to_string(),
    };
    Parcel::new(&facts, Arc::new(Schema::new(fields)), exprs)
}

/// The function `name` that [`pack`] made `parcel` of.
pub fn unpack(name: &str, parcel: &Parcel) -> Result<Arc<ScalarUDF>> {
    let found = match parcel.facts()? {
        Facts::Library(position) => LIBRARY.get(position).cloned(),
        Facts::Kernel {
            builder,
            zone,
            number,
            ty,
        } => {
            let args = parcel.schema.fields().iter().enumerate();
            let args =
                args.map(|(at, field)| (field.data_type().clone(), parcel.constant(at).cloned()));
            let recipe = Arc::new(Recipe {
                builder,
                zone: zone.parse()?,
                args: args.collect(),
            });
            let origin = Origin { recipe, number };
            let is_wanted = |function: &ScalarUDF| {
                function.name() == name
                    && Kernel::of(function).is_some_and(|kernel| {
                        kernel.origin.as_ref() == Some(&origin) && kernel.ty.to_string() == ty
                    })
            };
            let schema = DFSchema::try_from(Arc::clone(&parcel.schema))?;
            // `once` makes its kernel only for arguments that it must not repeat.
            match search(&remake(&origin.recipe, &schema, false)?, is_wanted)? {
                None => search(&remake(&origin.recipe, &schema, true)?, is_wanted)?,
                found => found,
            }
        }
    };
    found
        .filter(|function| function.name() == name)
        .ok_or_else(|| Parcel::damaged(format!("`{name}` cannot be made again")))
}

/// Follows `recipe` with the columns of `schema`, or with `volatile` calls, as its arguments.
fn remake(recipe: &Recipe, schema: &DFSchema, volatile: bool) -> Result<Vec<Expr>> {
    let stand_ins = recipe.args.iter().zip(schema.fields());
    let stand_ins = stand_ins.map(|((ty, constant), field)| match constant {
        Some(value) => lit(value.clone()),
        None if volatile => {
            let nulls = ty.clone();
            volatile_kernel(field.name(), ty.clone(), Vec::new(), move |_, rows| {
                Ok(new_null_array(&nulls, rows))
            })
        }
        None => ident(field.name()),
    });
    let (args, zone): (Vec<_>, _) = (stand_ins.collect(), recipe.zone);
    let types: Vec<_> = recipe.args.iter().map(|(ty, _)| ty).collect();
    let built = match (&recipe.builder, args.first().cloned(), types.as_slice()) {
        (
            Builder::Named {
                name,
                now,
                database,
            },
            ..,
        ) => {
            let (now, database) = (*now, database.clone());
            let env = Env {
                zone,
                now,
                database,
            };
            if let Ok(function) = super::find(name, table::FUNCTIONS) {
                let columns = function.apply(args, schema, &env)?;
                return Ok(columns.into_iter().map(|(_, column)| column).collect());
            }
            let others = [aggregate::FUNCTIONS, window::FUNCTIONS];
            let all = FAMILIES.iter().chain(&others).copied().flatten();
            super::find(name, all)?.apply(args, schema, &env)
        }
        (Builder::Convert, Some(value), [from, to]) => super::convert(value, from, to, zone),
        (Builder::Cast(to), Some(value), [from]) => super::cast(value, from, to, zone),
        (Builder::Interval(unit), Some(value), _) => super::interval(value, unit, schema),
        (Builder::Numbered(number), Some(value), _) => super::numbered(value, *number, schema),
        _ => Err(Parcel::damaged("a recipe lacks an argument")),
    };
    Ok(vec![built?])
}

fn search(
    exprs: &[Expr],
    is_wanted: impl Fn(&ScalarUDF) -> bool,
) -> Result<Option<Arc<ScalarUDF>>> {
    let mut found = None;
    for expr in exprs {
        expr.apply(|part| match part {
            Expr::ScalarFunction(call) if is_wanted(&call.func) => {
                found = Some(Arc::clone(&call.func));
                Ok(TreeNodeRecursion::Stop)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
    }
    Ok(found)
}
