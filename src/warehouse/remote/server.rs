//! Connections to HDFS and S3, made on first use from the environment and kept for the process.
//!
//! The warehouse's own steps block their thread, which may be one of a query's. So they run on a
//! runtime and on connections of their own, and never wait for a task that they are holding up.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use datafusion::execution::object_store::ObjectStoreRegistry;
use hdfs_native::{Client, ClientBuilder};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;

use super::limited::Limited;
use super::s3::Bucket;
use crate::error::{Error, Result};
use crate::warehouse::{disk, locked};

/// How long a server that does not answer is tried again.
const PATIENCE: Duration = Duration::from_secs(60);

/// An HDFS or a bucket.
#[derive(Debug, Clone)]
pub(super) struct Server {
    pub store: Arc<dyn ObjectStore>,
    /// For directories, which an object store does not have.
    pub hdfs: Option<Client>,
    /// For the objects that mark directories, which an object store cannot name.
    pub bucket: Option<Arc<Bucket>>,
}

/// Who uses a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum User {
    Queries,
    Steps,
}

impl Server {
    /// The server at `url`, such as `hdfs://ns1`. Nothing is dialled until it is used.
    pub fn at(url: &str, user: User) -> io::Result<Self> {
        static OPEN: LazyLock<Mutex<HashMap<(String, User), Server>>> =
            LazyLock::new(Mutex::default);
        let (mut open, key) = (locked(&OPEN), (url.to_owned(), user));
        if let Some(server) = open.get(&key) {
            return Ok(server.clone());
        }
        let server = match url.strip_prefix("s3://") {
            Some(name) => {
                let bucket = Bucket::open(name, runtime()?, patience())?;
                Self {
                    store: Arc::new(bucket.store.clone()),
                    hdfs: None,
                    bucket: Some(Arc::new(bucket)),
                }
            }
            None => Self::hdfs(url)?,
        };
        open.insert(key, server.clone());
        Ok(server)
    }

    fn hdfs(url: &str) -> io::Result<Self> {
        let builder = ClientBuilder::new().with_url(url);
        let client = builder.with_io_runtime(runtime()?).build();
        let client = client.map_err(|error| {
            io::Error::other(format!(
                "{error}; set HADOOP_CONF_DIR to the configuration that defines {url}, give the \
                 name node's port, or say what stands for it in lalian.toml, such as \
                 \"{url}\" = \"warehouse\" under [locations]"
            ))
        })?;
        Ok(Self {
            store: Arc::new(Limited(HdfsObjectStore::new(client.clone()))),
            hdfs: Some(client),
            bucket: None,
        })
    }
}

/// Gives DataFusion this machine's disk, and any HDFS or bucket that a file's URL names.
#[derive(Debug, Default)]
pub struct Stores;

impl ObjectStoreRegistry for Stores {
    /// A store follows from its URL alone, so that every process of a cluster finds the same one.
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, url: &Url) -> datafusion::error::Result<Arc<dyn ObjectStore>> {
        let place = Path::new(url.as_str());
        let Some((server, _)) = super::split(place) else {
            return Ok(Arc::new(LocalFileSystem::new()));
        };
        let server: Result<_> = Server::at(server, User::Queries).map_err(Error::io("read", place));
        Ok(server?.store)
    }
}

fn patience() -> Duration {
    disk::tuned("LALIAN_PATIENCE", PATIENCE)
}

fn runtime() -> io::Result<Handle> {
    static RUNTIME: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().enable_all().build());
    match &*RUNTIME {
        Ok(runtime) => Ok(runtime.handle().clone()),
        Err(error) => Err(error.kind().into()),
    }
}

/// Blocks until `work` is done. A thread that runs tasks may not drive one, so another does.
pub(super) fn wait<T: Send>(work: impl Future<Output = io::Result<T>> + Send) -> io::Result<T> {
    let runtime = runtime()?;
    thread::scope(|scope| {
        let driver = thread::Builder::new().spawn_scoped(scope, || runtime.block_on(work))?;
        driver
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// One exchange with a server, given up if it hangs: the HDFS client would wait for ever.
pub(super) async fn answer<T>(exchange: impl Future<Output = T>) -> io::Result<T> {
    let limited = {
        // A query's own runtime need not have a timer.
        let runtime = runtime()?;
        let _within = runtime.enter();
        tokio::time::timeout(patience() * 4, exchange)
    };
    limited
        .await
        .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "the server does not answer"))
}
