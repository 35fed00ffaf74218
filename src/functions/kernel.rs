//! Expressions that run our own code on whole arrays.
//!
//! DataFusion tells expressions apart by name, so a kernel's name says everything that decides
//! its result: two kernels with one name, type and arguments are the same expression.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};

use super::recipe::{Builder, Origin, Recipe};
use crate::error::{Error, Result};
use crate::types::Zone;

/// A call with more levels than this below it goes by its name and a hash. DataFusion spells
/// a name at every level whenever it asks for a type, which takes cubic time if names are complete.
const NAMED_LEVELS: usize = 12;

/// What stands for the arguments in the name of such a call.
pub const ABRIDGED: &str = "(..)";

type Run = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync;

/// An expression of type `ty` that `run` computes from `args`, which arrive equally long.
///
/// `name` must hold whatever `run` captures, as in `format!("date_format[{pattern}]")`. If every
/// argument is a constant, so is the result.
pub(super) fn kernel(
    name: impl Into<String>,
    ty: DataType,
    args: Vec<Expr>,
    run: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    let constants = args.iter().map(|arg| arg.as_literal()?.to_array().ok());
    // A failure waits for a row that reaches it: `if(false, assert_true(false), 1)` is 1.
    if let Some(constants) = constants.collect::<Option<Vec<_>>>()
        && let Ok(array) = run(&constants)
        && let Ok(value) = ScalarValue::try_from_array(&array, 0)
    {
        return lit(value);
    }
    let run = Box::new(move |arrays: &[ArrayRef], _| run(arrays));
    Kernel::call(name.into(), ty, Volatility::Immutable, args, run)
}

/// The same for a function that answers anew for each row. `run` is also told the number of rows.
pub(super) fn volatile_kernel(
    name: impl Into<String>,
    ty: DataType,
    args: Vec<Expr>,
    run: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    Kernel::call(name.into(), ty, Volatility::Volatile, args, Box::new(run))
}

/// A value that holds for one statement, such as `current_date`. It stays a call until the plan
/// is optimised, so that a reader of the plan can tell it from a constant.
pub(super) fn stable_value(name: &str, value: ScalarValue) -> Expr {
    let ty = value.data_type();
    let run = Box::new(move |_: &[ArrayRef], rows| Ok(value.to_array_of_size(rows)?));
    Kernel::call(name.to_owned(), ty, Volatility::Stable, Vec::new(), run)
}

/// The value of `expr`, under a name that holds `number` and that no rewriting changes.
pub fn numbered(expr: Expr, number: usize, schema: &DFSchema) -> Result<Expr> {
    let ty = expr.get_type(schema)?;
    let recipe = Recipe::new(Builder::Numbered(number), Zone::UTC, [(&expr, &ty)]);
    let udf = ScalarUDF::new_from_impl(Kernel {
        name: format!("key[{number}]"),
        named_levels: 0,
        digest: digest(&expr),
        ty,
        origin: recipe.follow(Origin::next),
        signature: Signature::any(1, Volatility::Immutable),
        run: Box::new(|arrays, _| Ok(Arc::clone(&arrays[0]))),
    });
    Ok(udf.call(vec![expr]))
}

/// NULL of a type.
pub(super) fn null(ty: &DataType) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(ty)?))
}

/// Text made by letting `write` append each row that `nulls` leaves valid.
pub(super) fn written(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> Result<ArrayRef> {
    let mut bytes = Vec::with_capacity(rows * 10);
    let mut ends = Vec::with_capacity(rows + 1);
    ends.push(0);
    for row in 0..rows {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, &mut bytes);
        }
        ends.push(offset(bytes.len())?);
    }
    let offsets = OffsetBuffer::new(ends.into());
    Ok(Arc::new(StringArray::try_new(
        offsets,
        bytes.into(),
        nulls,
    )?))
}

/// A position among the bytes or items of one batch.
pub(super) fn offset(position: usize) -> Result<i32> {
    i32::try_from(position)
        .map_err(|_| Error::Data("the values of one batch of rows exceed 2 GB".to_owned()))
}

/// The value of one of DataFusion's own operators over constants, so that builders further up see
/// a constant; any other expression as it is.
pub(super) fn fold(expr: Expr) -> Expr {
    use datafusion::logical_expr::simplify::SimplifyContext;
    use datafusion::optimizer::simplify_expressions::ExprSimplifier;

    let mut operands = 0;
    let visit = expr.apply_children(|child| {
        operands += 1;
        Ok(match child {
            Expr::Literal(..) => TreeNodeRecursion::Continue,
            _ => TreeNodeRecursion::Stop,
        })
    });
    if operands == 0 || !matches!(visit, Ok(TreeNodeRecursion::Continue)) {
        return expr;
    }
    let context = SimplifyContext::builder().with_schema(Arc::new(DFSchema::empty()));
    let simplified = ExprSimplifier::new(context.build()).simplify(expr.clone());
    simplified
        .ok()
        .filter(|value| value.as_literal().is_some())
        .unwrap_or(expr)
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn is_deeper(expr: &Expr, levels: usize) -> bool {
    let Some(levels) = levels.checked_sub(1) else {
        return true;
    };
    let visit = expr.apply_children(|child| {
        Ok(match is_deeper(child, levels) {
            true => TreeNodeRecursion::Stop,
            false => TreeNodeRecursion::Continue,
        })
    });
    matches!(visit, Ok(TreeNodeRecursion::Stop))
}

pub(super) struct Kernel {
    name: String,
    named_levels: usize,
    /// A hash of the arguments that it was built with, which tells abridged names apart.
    digest: u64,
    pub ty: DataType,
    #[cfg_attr(not(feature = "cluster"), allow(dead_code))]
    pub origin: Option<Origin>,
    signature: Signature,
    run: Box<Run>,
}

impl Kernel {
    /// The kernel that `function` is, if it is one.
    #[cfg(feature = "cluster")]
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        let function: &dyn std::any::Any = function.inner().as_ref();
        function.downcast_ref()
    }

    fn call(
        name: String,
        ty: DataType,
        volatility: Volatility,
        args: Vec<Expr>,
        run: Box<Run>,
    ) -> Expr {
        let signature = match args.len() {
            0 => Signature::nullary(volatility),
            count => Signature::any(count, volatility),
        };
        let udf = ScalarUDF::new_from_impl(Self {
            name,
            named_levels: NAMED_LEVELS,
            digest: digest(&args),
            ty,
            origin: Origin::next(),
            signature,
            run,
        });
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(udf), args))
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, args: &[Expr]) -> datafusion::error::Result<String> {
        if args.iter().any(|arg| is_deeper(arg, self.named_levels)) {
            return Ok(format!("{}{ABRIDGED}#{:x}", self.name, self.digest));
        }
        let args: Vec<_> = args
            .iter()
            .map(|arg| arg.schema_name().to_string())
            .collect();
        Ok(format!("{}({})", self.name, args.join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.ty.clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let constant = self.signature.volatility == Volatility::Immutable
            && call
                .args
                .iter()
                .all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let rows = if constant { 1 } else { call.number_rows };
        let arrays = call.args.into_iter().map(|arg| arg.into_array(rows));
        let result = (self.run)(&arrays.collect::<Result<Vec<_>, _>>()?, rows)?;
        Ok(match constant && !result.is_empty() {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
            false => ColumnarValue::Array(result),
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.name, self.ty)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.ty == other.ty
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
