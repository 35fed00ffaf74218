//! The warehouse on HDFS and on S3.
//!
//! Whatever needs a server is ignored, and fails unless it runs under `tests/servers/with`.

/// Makes a test for each of `stores` out of each function, which takes a store.
macro_rules! on {
    ($stores:tt: $($test:ident),+ $(,)?) => { $(on!(@module $test $stores);)+ };
    (@module $test:ident [$($store:ident),+]) => { mod $test { $(on!(@test $test $store);)+ } };
    (@test $test:ident disk) => {
        #[test]
        fn disk() { super::$test(crate::support::Store::Disk) }
    };
    (@test $test:ident hdfs) => {
        #[test]
        #[ignore = "needs tests/servers/with"]
        fn hdfs() { super::$test(crate::support::Store::Hdfs) }
    };
    (@test $test:ident s3) => {
        #[test]
        #[ignore = "needs tests/servers/with"]
        fn s3() { super::$test(crate::support::Store::S3) }
    };
}

mod credentials;
mod faults;
mod projects;
#[cfg(debug_assertions)]
mod relay;
mod statements;
