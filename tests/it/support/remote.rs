//! Files on the servers that `tests/servers/with` starts, as another program would handle them.
//!
//! Nothing here goes through lalian's code, and no address is used unless it is on loopback.

use std::env;
use std::process::Command;
use std::sync::LazyLock;

use futures::TryStreamExt;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::runtime::Runtime;

const BUCKET: &str = "lalian";

/// Where a warehouse can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Disk,
    Hdfs,
    S3,
}

impl Store {
    /// The store that `LALIAN_TEST_STORE` names, for the tests that hold on any.
    pub fn chosen() -> Self {
        match env::var("LALIAN_TEST_STORE").as_deref() {
            Err(_) | Ok("disk") => Self::Disk,
            Ok("hdfs") => Self::Hdfs,
            Ok("s3") => Self::S3,
            Ok(other) => panic!("LALIAN_TEST_STORE is disk, hdfs or s3, not {other}"),
        }
    }

    /// The `HOST:PORT` of its server.
    pub fn address(self) -> String {
        let address = match self {
            Self::Disk => panic!("a disk has no server"),
            Self::Hdfs => setting("LALIAN_TEST_NAMENODE"),
            Self::S3 => setting("AWS_ENDPOINT_URL").replace("http://", ""),
        };
        let port = address.strip_prefix("127.0.0.1:");
        let is_local = port.is_some_and(|port| port.parse::<u16>().is_ok());
        assert!(is_local, "{address} is not a server of tests/servers/with");
        address
    }
}

/// A variable that `tests/servers/with` sets.
pub fn setting(name: &str) -> String {
    env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this under tests/servers/with"))
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

static HDFS: LazyLock<Client> = LazyLock::new(|| {
    let builder = ClientBuilder::new().with_url(format!("hdfs://{}", Store::Hdfs.address()));
    let builder = builder.with_io_runtime(RUNTIME.handle().clone());
    builder.build().unwrap()
});

static S3: LazyLock<AmazonS3> = LazyLock::new(|| {
    AmazonS3Builder::new()
        .with_endpoint(format!("http://{}", Store::S3.address()))
        .with_allow_http(true)
        .with_bucket_name(BUCKET)
        .with_access_key_id(setting("AWS_ACCESS_KEY_ID"))
        .with_secret_access_key(setting("AWS_SECRET_ACCESS_KEY"))
        .build()
        .unwrap()
});

/// Waits on a thread of its own, since the caller may be within another runtime.
fn wait<T: Send>(work: impl Future<Output = T> + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(work)).join().unwrap())
}

/// Sends the S3 server a signed request that object_store cannot make, and returns the answer.
pub fn curl(service: &str, target: &str, args: &[&str]) -> String {
    let user = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(setting);
    let output = Command::new("curl")
        .args(["--silent", "--fail-with-body", "--noproxy", "*"])
        .args(["--aws-sigv4", &format!("aws:amz:us-east-1:{service}")])
        .args(["--user", &user.join(":")])
        .args(args)
        .arg(format!("http://{}/{target}", Store::S3.address()))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A file or directory on HDFS or S3, which need not exist.
#[derive(Debug, Clone)]
pub struct Remote {
    pub store: Store,
    /// Absolute, without a closing slash.
    path: String,
}

impl Remote {
    pub fn new(store: Store, path: &str) -> Self {
        let path = path.trim_end_matches('/').to_owned();
        Self { store, path }
    }

    pub fn join(&self, below: &str) -> Self {
        Self::new(self.store, &format!("{}/{below}", self.path))
    }

    pub fn url(&self) -> String {
        match self.store {
            Store::Hdfs => format!("hdfs://{}{}", self.store.address(), self.path),
            _ => format!("s3://{BUCKET}{}", self.path),
        }
    }

    fn key(&self) -> Key {
        Key::parse(&self.path).unwrap()
    }

    /// Puts or deletes the object `PATH/`, by which Hadoop and S3's console mark a directory.
    fn marker(&self, method: &str) {
        let key = utf8_percent_encode(&self.path, NON_ALPHANUMERIC).to_string();
        let plain = [("%2F", "/"), ("%2D", "-"), ("%5F", "_"), ("%2E", ".")];
        let key = (plain.iter()).fold(key, |key, (code, text)| key.replace(code, text));
        let unsigned = "x-amz-content-sha256: UNSIGNED-PAYLOAD";
        let args = ["--request", method, "--data", "", "--header", unsigned];
        curl("s3", &format!("{BUCKET}{key}/"), &args);
    }

    pub fn make_dir(&self) {
        match self.store {
            Store::Hdfs => wait(HDFS.mkdirs(&self.path, 0o755, true)).unwrap(),
            _ => self.marker("PUT"),
        }
    }

    pub fn write(&self, contents: &[u8]) {
        let contents = contents.to_vec();
        wait(async {
            if self.store == Store::Hdfs {
                let options = WriteOptions::default().overwrite(true);
                let mut file = HDFS.create(&self.path, options).await.unwrap();
                file.write(contents.into()).await.unwrap();
                file.close().await.unwrap();
            } else {
                S3.put(&self.key(), contents.into()).await.unwrap();
            }
        });
    }

    pub fn read(&self) -> Vec<u8> {
        let bytes = wait(async {
            if self.store == Store::Hdfs {
                let mut file = HDFS.read(&self.path).await.unwrap();
                file.read(file.file_length()).await.unwrap()
            } else {
                let object = S3.get(&self.key()).await.unwrap();
                object.bytes().await.unwrap()
            }
        });
        bytes.to_vec()
    }

    /// The paths of the files below it, relative to it, in order.
    pub fn files(&self) -> Vec<String> {
        let paths: Vec<_> = if self.store == Store::Hdfs {
            let found = wait(HDFS.list_status(&self.path, true));
            let files = or_nothing(found).into_iter().filter(|entry| !entry.isdir);
            files.map(|file| file.path).collect()
        } else {
            let found: Vec<_> = wait(S3.list(Some(&self.key())).try_collect()).unwrap();
            // A marker is listed without its closing slash, as an empty file that is not there.
            let files = (found.iter())
                .filter(|object| object.size > 0 || wait(S3.head(&object.location)).is_ok());
            let paths = files.map(|object| format!("/{}", object.location));
            paths.collect()
        };
        self.relative(&paths)
    }

    /// The names of the files and directories in it, in order.
    pub fn names(&self) -> Vec<String> {
        let paths: Vec<_> = if self.store == Store::Hdfs {
            let found = or_nothing(wait(HDFS.list_status(&self.path, false)));
            found.into_iter().map(|entry| entry.path).collect()
        } else {
            let found = wait(S3.list_with_delimiter(Some(&self.key()))).unwrap();
            let files = found.objects.iter().map(|object| &object.location);
            let keys = files.chain(&found.common_prefixes);
            keys.map(|key| format!("/{key}")).collect()
        };
        self.relative(&paths)
    }

    fn relative(&self, paths: &[String]) -> Vec<String> {
        let prefix = format!("{}/", self.path);
        let below = paths.iter().filter_map(|path| path.strip_prefix(&prefix));
        let mut below: Vec<_> = below.map(str::to_owned).collect();
        below.sort();
        below
    }

    pub fn exists(&self) -> bool {
        let (parent, name) = self.path.rsplit_once('/').unwrap();
        let names = Self::new(self.store, parent).names();
        names.iter().any(|other| other == name)
    }

    /// Removes it with all that it holds.
    pub fn remove(&self) {
        if self.store == Store::Hdfs {
            wait(HDFS.delete(&self.path, true)).unwrap();
            return;
        }
        let below = self.files().into_iter().map(|name| self.join(&name));
        for file in below.chain([self.clone()]) {
            wait(S3.delete(&file.key())).unwrap();
        }
        self.marker("DELETE");
    }
}

fn or_nothing<T>(listing: hdfs_native::Result<Vec<T>>) -> Vec<T> {
    match listing {
        Err(HdfsError::FileNotFound(_)) => Vec::new(),
        other => other.unwrap(),
    }
}
