//! Any order, same table: random arrivals, corrections, gaps and retries against a small model.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::zipper::{EXPORT, LAG, LEFT_JOIN, OPEN_PARTITION, Shape, Zipper, d};

const DAYS: u32 = 6;

/// The value of each key in one day's file.
type Rows = BTreeMap<u8, &'static str>;

/// Some deliveries, each a first arrival, a late one or a correction, and then a run.
#[derive(Debug, Clone)]
struct Round {
    deliveries: Vec<(u32, Rows)>,
    from: Option<u32>,
    dry_run_first: bool,
}

fn round() -> impl Strategy<Value = Round> {
    let rows = btree_map(1..4_u8, prop::sample::select(&["A", "B", "NULL"][..]), 0..4);
    let deliveries = vec((1..=DAYS, rows), 0..4);
    (
        deliveries,
        prop::option::weighted(0.2, 1..=DAYS),
        prop::bool::weighted(0.15),
    )
        .prop_map(|(deliveries, from, dry_run_first)| Round {
            deliveries,
            from,
            dry_run_first,
        })
}

/// The history that `days` give. In a feed every row is a version; in an export only a change is,
/// and a key that is absent has ended.
fn model<'a>(days: impl Iterator<Item = (&'a u32, &'a Rows)>, is_export: bool) -> Vec<String> {
    let mut open: BTreeMap<u8, (&str, u32)> = BTreeMap::new();
    let mut versions = Vec::new();
    for (day, rows) in days {
        open.retain(|key, (value, start)| {
            let stays = if is_export {
                rows.get(key) == Some(value)
            } else {
                !rows.contains_key(key)
            };
            if !stays {
                versions.push(format!("{key}:{value} {start}-{}", day - 1));
            }
            stays
        });
        for (key, value) in rows {
            open.entry(*key).or_insert((value, *day));
        }
    }
    versions.extend(
        open.iter()
            .map(|(key, (value, start))| format!("{key}:{value} {start}-")),
    );
    versions.sort();
    versions
}

fn play(shape: &'static Shape, allow_gaps: bool, keep_days: u32, rounds: &[Round]) {
    let zipper = Zipper::new(shape, &[]);
    zipper
        .set("allow_gaps", &allow_gaps.to_string())
        .set("keep_days", &keep_days.to_string());
    zipper.set("max_deleted", "1");
    let mut delivered = BTreeMap::new();
    if !allow_gaps {
        zipper.deliver(1, "1:A");
        delivered.insert(1, Rows::from([(1, "A")]));
    }
    for round in rounds {
        for (day, rows) in &round.deliveries {
            let text: String = rows
                .iter()
                .map(|(key, value)| format!("{key}:{value} "))
                .collect();
            zipper.deliver(*day, &text);
            delivered.insert(*day, rows.clone());
        }
        let gap = (1..=DAYS).find(|day| !allow_gaps && !delivered.contains_key(day));
        let gap = gap.unwrap_or(DAYS + 1);
        let code = if delivered.range(gap..).next().is_some() {
            75
        } else {
            0
        };
        if round.dry_run_first {
            zipper.run(&["--dry-run"]).exits(code);
        }
        match round.from {
            Some(day) => zipper.run(&["--from", &d(day)]).exits(code),
            None => zipper.run(&[]).exits(code),
        };
        let is_export = shape.template == EXPORT.template;
        assert_eq!(zipper.versions(), model(delivered.range(..gap), is_export));
    }
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or a different search.
fn holds_for(shape: &'static Shape, seed: u64) {
    let mut config = Config {
        failure_persistence: None,
        max_shrink_iters: 30,
        ..Config::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (3, RngSeed::Fixed(seed));
    }
    let histories = (prop::bool::weighted(0.6), 1..=DAYS, vec(round(), 3..6));
    let result = TestRunner::new(config).run(&histories, |(allow_gaps, keep_days, rounds)| {
        play(shape, allow_gaps, keep_days, &rounds);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn lag() {
    holds_for(LAG, 1);
}

#[test]
fn left_join() {
    holds_for(LEFT_JOIN, 2);
}

#[test]
fn open_partition() {
    holds_for(OPEN_PARTITION, 3);
}

#[test]
fn export() {
    holds_for(EXPORT, 4);
}

#[test]
fn a_day_before_the_first_is_named_as_such() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    let through = |day| zipper.run(&["--through", &d(day)]);
    through(1).exits(75);
    zipper.deliver(3, "1:C");
    through(1)
        .exits(75)
        .says(&format!("first source day, {}", d(3)));
    through(3).ok();
    zipper.deliver(4, "1:D").expire(3);
    through(2)
        .exits(75)
        .says(&format!("first source day, {}", d(3)));
    zipper.deliver_as(2, "rows._COPYING_", "1:B");
    through(2).exits(75);
}
