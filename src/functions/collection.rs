//! Arrays, maps and structs: making them, and looking inside.
//!
//! Positions count from 0, and a position or a key that is not there gives NULL.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DynComparator, Int32Array, ListArray, MapArray,
    StructArray, UInt32Array, make_comparator, new_empty_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{SortOptions, interleave, is_null, nullif, take};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Int32Type};
use datafusion::logical_expr::{Expr, lit};

use super::{Call, Function, MANY, comparison_type, convert, kernel, null};
use crate::error::{Error, Result};
use crate::types::HiveType;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("[]", 2..=2, "array[position] or map[key]", index),
    Function::new(".", 2..=2, "struct.field", field),
    Function::new("array", 0..=MANY, "array(a, b, ...)", array),
    Function::new(
        "array_contains",
        2..=2,
        "array_contains(array, value)",
        array_contains,
    ),
    Function::new("map", 0..=MANY, "map(key, value, ...)", map),
    Function::new("map_keys", 1..=1, "map_keys(map)", |call| map_side(call, 0)),
    Function::new("map_values", 1..=1, "map_values(map)", |call| {
        map_side(call, 1)
    }),
    Function::new(
        "named_struct",
        2..=MANY,
        "named_struct('name', value, ...)",
        named_struct,
    ),
    Function::new("size", 1..=1, "size(array | map)", size),
    Function::new("sort_array", 1..=1, "sort_array(array)", sort_array),
    Function::new("struct", 1..=MANY, "struct(a, b, ...)", |call| {
        let names = (1..=call.args.len()).map(|number| format!("col{number}"));
        Ok(structure(call, names.zip(0..).collect()))
    }),
];

/// The type of the items at `positions`; Hive takes STRING where nothing says otherwise.
fn item_type(call: &Call, positions: impl Iterator<Item = usize>) -> Result<HiveType> {
    match HiveType::from_arrow(&call.common_type(positions)?)? {
        HiveType::Void => Ok(HiveType::String),
        ty => Ok(ty),
    }
}

fn array(call: &Call) -> Result<Expr> {
    let item = item_type(call, 0..call.args.len())?.to_arrow();
    let args = call.convert_all(0..call.args.len(), &item)?;
    Ok(kernel(
        "array",
        DataType::new_list(item.clone(), true),
        args,
        move |arrays| {
            let rows = arrays.first().map_or(1, |array| array.len());
            let picks = (0..rows).flat_map(|row| (0..arrays.len()).map(move |array| (array, row)));
            let items = pick(arrays.iter(), &picks.collect::<Vec<_>>(), &item)?;
            let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(arrays.len(), rows));
            list(offsets, items, None)
        },
    ))
}

fn map(call: &Call) -> Result<Expr> {
    let count = call.args.len();
    if !count.is_multiple_of(2) {
        return Err(call.invalid("needs a value for each key"));
    }
    let side = |first| item_type(call, (first..count).step_by(2));
    let sides = [side(0)?, side(1)?];
    let args = (0..count)
        .map(|at| call.cast(at, &sides[at % 2]))
        .collect::<Result<_>>()?;
    let ty = HiveType::Map(sides[0].clone().into(), sides[1].clone().into()).to_arrow();
    let empty = new_empty_array(&ty);
    Ok(kernel("map", ty, args, move |arrays| {
        let keys = || arrays.iter().step_by(2);
        if keys().any(|keys| keys.logical_null_count() > 0) {
            let message = "a map cannot have a NULL key; give it another with nvl(key, '')";
            return Err(Error::Data(message.to_owned()));
        }
        let rows = arrays.first().map_or(1, |array| array.len());
        let all: Vec<_> = (0..rows)
            .flat_map(|row| (0..count / 2).map(move |at| (at, row)))
            .collect();
        let all_keys = pick(keys(), &all, empty.as_map().key_type())?;
        let order = comparator(&all_keys, &all_keys)?;
        // A repeated key keeps its first place and its last value.
        let (mut kept, mut lengths) = (Vec::<usize>::new(), Vec::new());
        for row in 0..rows {
            let start = kept.len();
            for entry in row * count / 2..(row + 1) * count / 2 {
                match kept[start..]
                    .iter_mut()
                    .find(|earlier| order(**earlier, entry).is_eq())
                {
                    Some(earlier) => *earlier = entry,
                    None => kept.push(entry),
                }
            }
            lengths.push(kept.len() - start);
        }
        let picks: Vec<_> = kept.into_iter().map(|entry| all[entry]).collect();
        let (entry, _, entries, ..) = empty.as_map().clone().into_parts();
        let columns = entries.fields().iter().enumerate().map(|(side, field)| {
            pick(
                arrays.iter().skip(side).step_by(2),
                &picks,
                field.data_type(),
            )
        });
        let entries = StructArray::try_new(
            entries.fields().clone(),
            columns.collect::<Result<_>>()?,
            None,
        )?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(MapArray::try_new(
            entry, offsets, entries, None, false,
        )?))
    }))
}

fn named_struct(call: &Call) -> Result<Expr> {
    let fields = (0..call.args.len()).step_by(2).map(|at| {
        let name = call.constant_text(at).filter(|_| at + 1 < call.args.len());
        let name = name.ok_or_else(|| call.invalid("needs constant names, each with a value"))?;
        Ok((name.to_lowercase(), at + 1))
    });
    Ok(structure(call, fields.collect::<Result<_>>()?))
}

/// A struct of the arguments at the given positions, under the given names.
fn structure(call: &Call, fields: Vec<(String, usize)>) -> Expr {
    let args = fields.iter().map(|(_, at)| call.arg(*at)).collect();
    let names: Vec<_> = fields.iter().map(|(name, _)| name.as_str()).collect();
    let typed = fields
        .iter()
        .map(|(name, at)| Field::new(name, call.types[*at].clone(), true));
    let typed: Fields = typed.collect();
    kernel(
        format!("struct{names:?}"),
        DataType::Struct(typed.clone()),
        args,
        move |arrays| {
            Ok(Arc::new(StructArray::try_new(
                typed.clone(),
                arrays.to_vec(),
                None,
            )?))
        },
    )
}

fn index(call: &Call) -> Result<Expr> {
    match HiveType::from_arrow(&call.types[0])? {
        HiveType::Array(item) => {
            let args = vec![call.arg(0), call.integer(1, &HiveType::Int)?];
            Ok(kernel("item", item.to_arrow(), args, |arrays| {
                let lists = arrays[0].as_list::<i32>();
                let wanted =
                    spans(lists, lists.offsets()).zip(arrays[1].as_primitive::<Int32Type>());
                gather(
                    lists.values(),
                    wanted.map(|(span, at)| span?.nth(at?.try_into().ok()?)),
                )
            }))
        }
        HiveType::Map(key, value) => {
            let args = vec![call.arg(0), call.cast(1, &key)?];
            Ok(kernel("lookup", value.to_arrow(), args, |arrays| {
                let maps = arrays[0].as_map();
                let order = comparator(maps.keys(), &arrays[1])?;
                let found = spans(maps, maps.offsets()).enumerate();
                gather(
                    maps.values(),
                    found.map(|(row, span)| span?.rfind(|at| order(*at, row).is_eq())),
                )
            }))
        }
        _ => Err(call.wrong_type(0, "an array or a map")),
    }
}

/// The fields of a struct, or of the structs in an array.
pub(super) fn fields_of<'a>(call: &'a Call) -> Result<&'a Fields> {
    match &call.types[0] {
        DataType::Struct(fields) => Some(fields),
        DataType::List(item) if let DataType::Struct(fields) = item.data_type() => Some(fields),
        _ => None,
    }
    .ok_or_else(|| call.wrong_type(0, "a struct or an array of structs"))
}

fn field(call: &Call) -> Result<Expr> {
    let (fields, name) = (fields_of(call)?, call.constant_text(1).unwrap_or_default());
    let Some(at) = fields
        .iter()
        .position(|field| field.name().eq_ignore_ascii_case(name))
    else {
        let error = Error::invalid(format!("the struct has no field `{name}`"));
        return Err(error.suggest(name, fields.iter().map(|field| field.name())));
    };
    let mut ty = fields[at].data_type().clone();
    if let DataType::List(_) = call.types[0] {
        ty = DataType::new_list(ty, true);
    }
    let column = move |structs: &ArrayRef| -> Result<ArrayRef> {
        let column = structs.as_struct().column(at);
        Ok(
            match structs.null_count() == 0 || column.data_type().is_null() {
                true => Arc::clone(column),
                false => nullif(column, &is_null(structs)?)?,
            },
        )
    };
    Ok(kernel(
        format!("field[{}]", fields[at].name()),
        ty,
        vec![call.arg(0)],
        move |arrays| match arrays[0].as_list_opt::<i32>() {
            Some(lists) => list(
                lists.offsets().clone(),
                column(lists.values())?,
                Some(lists),
            ),
            None => column(&arrays[0]),
        },
    ))
}

fn size(call: &Call) -> Result<Expr> {
    match call.types[0] {
        DataType::Null => return Ok(lit(-1)),
        DataType::List(_) | DataType::Map(..) => {}
        _ => return Err(call.wrong_type(0, "an array or a map")),
    }
    Ok(kernel(
        "size",
        DataType::Int32,
        vec![call.arg(0)],
        |arrays| {
            let offsets = match arrays[0].as_list_opt::<i32>() {
                Some(lists) => lists.offsets(),
                None => arrays[0].as_map().offsets(),
            };
            let sizes =
                spans(&arrays[0], offsets).map(|span| span.map_or(-1, |span| span.len() as i32));
            Ok(Arc::new(Int32Array::from_iter_values(sizes)))
        },
    ))
}

fn array_contains(call: &Call) -> Result<Expr> {
    let DataType::List(item) = &call.types[0] else {
        return Err(call.wrong_type(0, "an array"));
    };
    let ty = comparison_type(item.data_type(), &call.types[1]);
    let ty = ty.ok_or_else(|| call.wrong_type(1, "a value of the items' type"))?;
    let lists = convert(
        call.arg(0),
        &call.types[0],
        &DataType::new_list(ty.clone(), true),
        call.env.zone,
    )?;
    Ok(kernel(
        "array_contains",
        DataType::Boolean,
        vec![lists, call.convert(1, &ty)?],
        |arrays| {
            let lists = arrays[0].as_list::<i32>();
            let order = comparator(lists.values(), &arrays[1])?;
            let found = spans(lists, lists.offsets())
                .enumerate()
                .map(|(row, span)| {
                    arrays[1].is_valid(row)
                        && span.into_iter().flatten().any(|at| order(at, row).is_eq())
                });
            Ok(Arc::new(found.collect::<BooleanArray>()))
        },
    ))
}

fn map_side(call: &Call, side: usize) -> Result<Expr> {
    let item = match HiveType::from_arrow(&call.types[0])? {
        HiveType::Map(key, value) => {
            if side == 0 {
                key
            } else {
                value
            }
        }
        HiveType::Void => return null(&DataType::Null),
        _ => return Err(call.wrong_type(0, "a map")),
    };
    Ok(kernel(
        call.name,
        HiveType::Array(item).to_arrow(),
        vec![call.arg(0)],
        move |arrays| {
            let maps = arrays[0].as_map();
            let items = Arc::clone(maps.entries().column(side));
            // Of a NULL map Hive makes an empty array.
            rearranged(
                maps,
                maps.offsets(),
                &items,
                |span, kept| kept.extend(span),
                None,
            )
        },
    ))
}

fn sort_array(call: &Call) -> Result<Expr> {
    if !matches!(call.types[0], DataType::List(_)) {
        return Err(call.wrong_type(0, "an array"));
    }
    Ok(kernel(
        "sort_array",
        call.types[0].clone(),
        vec![call.arg(0)],
        |arrays| {
            let lists = arrays[0].as_list::<i32>();
            let order = comparator(lists.values(), lists.values())?;
            let sort = |span, kept: &mut Vec<usize>| {
                kept.extend(span);
                kept.sort_by(|a, b| order(*a, *b));
            };
            rearranged(lists, lists.offsets(), lists.values(), sort, Some(lists))
        },
    ))
}

/// For each of `rows`, the array of those `items` that `choose` puts in an empty vector.
pub(super) fn rearranged(
    rows: &dyn Array,
    offsets: &[i32],
    items: &ArrayRef,
    choose: impl Fn(Range<usize>, &mut Vec<usize>),
    null_with: Option<&dyn Array>,
) -> Result<ArrayRef> {
    let (mut all, mut chosen) = (Vec::new(), Vec::new());
    let offsets = OffsetBuffer::from_lengths(spans(rows, offsets).map(|span| {
        chosen.clear();
        choose(span.unwrap_or_default(), &mut chosen);
        all.extend_from_slice(&chosen);
        chosen.len()
    }));
    list(
        offsets,
        gather(items, all.into_iter().map(Some))?,
        null_with,
    )
}

/// Where the items of each row are, unless it is NULL.
pub(super) fn spans<'a>(
    rows: &'a dyn Array,
    offsets: &'a [i32],
) -> impl Iterator<Item = Option<Range<usize>>> + 'a {
    let span = |row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    (0..rows.len()).map(move |row| rows.is_valid(row).then(|| span(row)))
}

/// Arrays of `items`, which are NULL in the rows where `null_with` is.
pub(super) fn list(
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    null_with: Option<&dyn Array>,
) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let nulls = null_with.and_then(|rows| rows.nulls().cloned());
    Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls)?))
}

/// Hive's order, in which NULL comes first.
pub(super) fn comparator(a: &ArrayRef, b: &ArrayRef) -> Result<DynComparator> {
    if a.data_type().is_null() {
        return Ok(Box::new(|_, _| Ordering::Equal));
    }
    Ok(make_comparator(a, b, SortOptions::default())?)
}

fn gather(items: &ArrayRef, positions: impl Iterator<Item = Option<usize>>) -> Result<ArrayRef> {
    let positions: UInt32Array = positions.map(|at| Some(at? as u32)).collect();
    Ok(take(items, &positions, None)?)
}

/// The values at each (array, row) of `picks`.
fn pick<'a>(
    arrays: impl Iterator<Item = &'a ArrayRef>,
    picks: &[(usize, usize)],
    ty: &DataType,
) -> Result<ArrayRef> {
    if picks.is_empty() {
        return Ok(new_empty_array(ty));
    }
    Ok(interleave(
        &arrays.map(AsRef::as_ref).collect::<Vec<_>>(),
        picks,
    )?)
}
