//! Things that happen in the middle of a run, at a moment that its events give away.

use lalian::{Error, Event, EventKind, Options, Project, RunOptions};
use tokio::sync::Notify;

use crate::zipper::{LEFT_JOIN, Zipper, d};

fn starts(event: &Event, wanted: u32) -> bool {
    matches!(event.kind, EventKind::Started { day } if day.to_string() == d(wanted))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_day_whose_files_change_during_the_run_is_not_published() {
    for (moment, file) in [(1, "rows"), (2, "rows"), (2, "more"), (2, "more._COPYING_")] {
        let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B"]);
        let project = Project::open(zipper.root(), Options::default()).unwrap();
        let meddle = |event| {
            if starts(&event, moment) {
                zipper.deliver_as(2, file, "2:X");
            }
        };
        let stop = project
            .run(&RunOptions::default(), &meddle)
            .await
            .unwrap_err();
        assert!(
            matches!(&stop, Error::Later(why) if why.contains("changed during")),
            "{stop}"
        );
        zipper.holds(&["1:A 1-"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_run_keeps_the_days_that_it_published() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B", "1:C"]);
    let project = Project::open(zipper.root(), Options::default()).unwrap();
    let (cancel, options) = (Notify::new(), RunOptions::default());
    let observer = |event: Event| {
        if matches!(event.kind, EventKind::Published { .. }) {
            cancel.notify_one();
        }
    };
    tokio::select! {
        biased;
        () = cancel.notified() => {}
        ended = project.run(&options, &observer) => panic!("{ended:?}"),
    }
    zipper.holds(&["1:A 1-"]);
    project.run(&options, &drop).await.unwrap();
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-"]);
}
