//! One file or directory on HDFS or S3, with blocking calls that fail as [`std::fs`] does.
//!
//! A file appears whole or not at all: S3 has no other way, and on HDFS it is written under a hidden
//! name and renamed.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, HdfsError};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::server::{Server, User, answer, wait};

/// The size of an upload's parts. S3 takes 10,000, so a file may have 160 GB.
const PART: usize = 16 << 20;

/// S3 copies up to 5 GiB by itself, but a request for more than this could outlast its timeout.
const LARGEST_COPY: u64 = 1 << 30;

/// Bounds the memory of the parts that are on their way.
static UPLOADS: Semaphore = Semaphore::const_new(8);

/// A place on a server.
#[derive(Debug, Clone)]
pub struct Object {
    server: Server,
    key: Key,
}

/// What a listing says of a file or directory.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub is_dir: bool,
    pub size: u64,
    /// By the server's clock.
    pub modified: SystemTime,
    pub etag: Option<String>,
}

impl Object {
    /// `place`, which is a URL.
    pub fn at(place: &Path) -> io::Result<Self> {
        let (server, key) = super::split(place).ok_or(ErrorKind::InvalidInput)?;
        Ok(Self {
            key: Key::parse(key).map_err(io::Error::other)?,
            server: Server::at(server, User::Steps)?,
        })
    }

    /// Whether its server has directories, and renames them at once.
    pub fn has_directories(&self) -> bool {
        self.server.hdfs.is_some()
    }

    /// Whether both are on one server.
    pub fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.server.store, &other.server.store)
    }

    /// The file that is here, if there is one.
    pub fn file(&self) -> io::Result<Option<Entry>> {
        let found = call(self.server.store.head(&self.key));
        Ok(unless_missing(found)?.map(Entry::from))
    }

    /// Whether a directory is here. On S3 that is whether anything is below.
    pub fn is_dir(&self) -> io::Result<bool> {
        if let Some(hdfs) = &self.server.hdfs {
            let found = unless_missing(call(hdfs.get_file_info(&self.path())))?;
            return Ok(found.is_some_and(|status| status.isdir));
        }
        Ok(call(self.server.store.list(Some(&self.key)).try_next())?.is_some())
    }

    /// What lies directly in this directory; nothing if there is none.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        if let Some(hdfs) = &self.server.hdfs {
            let path = self.path();
            let found = unless_missing(call(hdfs.list_status(&path, false)))?;
            let found = found.into_iter().flatten();
            return match found.clone().any(|status| status.path == path) {
                true => Err(ErrorKind::NotADirectory.into()),
                false => Ok(found.map(Entry::from).collect()),
            };
        }
        let listed = call(self.server.store.list_with_delimiter(Some(&self.key)))?;
        let directories = listed.common_prefixes.iter().map(|key| Entry {
            name: key.filename().unwrap_or_default().to_owned(),
            is_dir: true,
            size: 0,
            modified: SystemTime::UNIX_EPOCH,
            etag: None,
        });
        // Hadoop and the console mark a directory by an empty object of its own name.
        let files = (listed.objects.into_iter()).filter(|file| file.location != self.key);
        Ok(directories.chain(files.map(Entry::from)).collect())
    }

    /// Every object below this prefix of a bucket, named by its path from here.
    pub fn descendants(&self) -> io::Result<Vec<Entry>> {
        let listed: Vec<_> = call(self.server.store.list(Some(&self.key)).try_collect())?;
        let below = listed.into_iter().filter_map(|file| {
            let name = Key::from_iter(file.location.prefix_match(&self.key)?).to_string();
            (!name.is_empty()).then(|| Entry {
                name,
                ..Entry::from(file)
            })
        });
        Ok(below.collect())
    }

    /// Hands the file's contents to `take`, piece by piece.
    pub fn read(&self, mut take: impl FnMut(&[u8]) -> io::Result<()> + Send) -> io::Result<()> {
        wait(async {
            let mut pieces = self.pieces().await?;
            while let Some(piece) = answer(pieces.try_next()).await?? {
                take(&piece)?;
            }
            Ok(())
        })
    }

    /// Makes the file hold `bytes`, whatever it held.
    pub fn put(&self, bytes: &[u8]) -> io::Result<()> {
        call(self.server.store.put(&self.key, bytes.to_vec().into())).map(drop)
    }

    /// Makes the file hold `bytes`, or fails with [`ErrorKind::AlreadyExists`]. Of all who try, at
    /// most one succeeds.
    pub fn create(&self, bytes: &[u8]) -> io::Result<()> {
        let (bytes, mode) = (bytes.to_vec().into(), PutMode::Create.into());
        call(self.server.store.put_opts(&self.key, bytes, mode)).map(drop)
    }

    /// Makes the file a copy of one on this machine.
    pub fn upload(&self, mut file: File) -> io::Result<()> {
        let pieces = std::iter::from_fn(|| {
            let mut piece = Vec::new();
            match file.by_ref().take(PART as u64).read_to_end(&mut piece) {
                Ok(0) => None,
                read => Some(read.map(|_| Bytes::from(piece))),
            }
        });
        wait(self.fill(async { Ok(stream::iter(pieces)) }))
    }

    /// Makes the file a copy of `source`. Only S3 does that without sending the bytes both ways.
    pub fn copy_from(&self, source: &Self) -> io::Result<()> {
        let is_small = |file: Entry| file.size <= LARGEST_COPY;
        if self.is_beside(source) && !self.has_directories() && source.file()?.is_some_and(is_small)
        {
            return call(self.server.store.copy(&source.key, &self.key));
        }
        wait(self.fill(source.pieces()))
    }

    /// Makes this directory and those above it, where there are directories.
    pub fn create_dirs(&self) -> io::Result<()> {
        match &self.server.hdfs {
            Some(hdfs) => call(hdfs.mkdirs(&self.path(), 0o755, true)),
            None => Ok(()),
        }
    }

    /// Renames at once, on HDFS. The directory of `to` must exist, and `to` must not.
    pub fn rename(&self, to: &Self) -> io::Result<()> {
        call(self.hdfs()?.rename(&self.path(), &to.path(), false))
    }

    /// Gives this directory on HDFS the permissions and, where that is allowed, the group of `model`.
    pub fn copy_access(&self, model: &Self) -> io::Result<()> {
        let (hdfs, path) = (self.hdfs()?, self.path());
        let model = call(hdfs.get_file_info(&model.path()))?;
        let _ = call(hdfs.set_owner(&path, None, Some(&model.group)));
        call(hdfs.set_permission(&path, model.permission.into()))
    }

    /// Fails if a sticky `parent` keeps this user from renaming this on HDFS, as it does for all but
    /// the owners of either. Only they can set permissions, so setting the same ones tells.
    pub fn check_movable(&self, parent: &Self) -> io::Result<()> {
        let hdfs = self.hdfs()?;
        let mode = |object: &Self| {
            Ok::<_, io::Error>(call(hdfs.get_file_info(&object.path()))?.permission)
        };
        let owns = |object: &Self| call(hdfs.set_permission(&object.path(), mode(object)?.into()));
        match mode(parent)? & 0o1000 {
            0 => Ok(()),
            _ => owns(self).or_else(|_| owns(parent)),
        }
    }

    /// Removes the file or the whole directory, if there is one. On S3, `confirm` is asked between
    /// listing the files and removing them.
    pub fn remove(&self, confirm: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if let Some(hdfs) = &self.server.hdfs {
            return call(hdfs.delete(&self.path(), true)).map(drop);
        }
        let below: Vec<_> = call(self.server.store.list(Some(&self.key)).try_collect())?;
        confirm()?;
        self.delete(below.iter().map(|file| file.location.clone()).collect())?;
        for file in below.iter().filter(|file| file.size == 0) {
            self.remove_marker(&file.location)?;
        }
        if self.key.as_ref().is_empty() {
            return Ok(());
        }
        unless_missing(call(self.server.store.delete(&self.key))).map(drop)
    }

    /// Removes the object that marks this as a directory of a bucket, which is listed as an empty file.
    pub fn unmark(&self) -> io::Result<()> {
        self.remove_marker(&self.key)
    }

    fn remove_marker(&self, key: &Key) -> io::Result<()> {
        match &self.server.bucket {
            Some(bucket) => wait(async { answer(bucket.remove_marker(key)).await? }),
            None => Ok(()),
        }
    }

    /// Removes the files at these paths below this directory.
    pub fn remove_files(&self, names: &[String]) -> io::Result<()> {
        let key = |name| Key::parse(format!("{}/{name}", self.key)).map_err(io::Error::other);
        self.delete(names.iter().map(key).collect::<io::Result<_>>()?)
    }

    fn delete(&self, keys: Vec<Key>) -> io::Result<()> {
        for keys in keys.chunks(1000) {
            let keys = stream::iter(keys.to_vec()).map(Ok).boxed();
            call(
                self.server
                    .store
                    .delete_stream(keys)
                    .try_collect::<Vec<_>>(),
            )?;
        }
        Ok(())
    }

    async fn pieces(&self) -> io::Result<BoxStream<'_, io::Result<Bytes>>> {
        let got = answer(self.server.store.get(&self.key)).await?;
        let got = got.map_err(Cause::into_io)?;
        let (size, etag) = (got.meta.size, got.meta.e_tag.clone());
        if self.has_directories() || size <= PART as u64 {
            return Ok(got.into_stream().map_err(Cause::into_io).boxed());
        }
        // The time that a request to S3 may take includes its whole answer.
        let parts = stream::iter((0..size).step_by(PART)).then(move |start| {
            let options = GetOptions::new().with_if_match(etag.clone());
            let options = options.with_range(Some(start..size.min(start + PART as u64)));
            async {
                self.server
                    .store
                    .get_opts(&self.key, options)
                    .await?
                    .bytes()
                    .await
            }
        });
        Ok(parts.map_err(Cause::into_io).boxed())
    }

    async fn fill<S: Stream<Item = io::Result<Bytes>> + Unpin>(
        &self,
        source: impl Future<Output = io::Result<S>>,
    ) -> io::Result<()> {
        let _turn = UPLOADS.acquire().await.map_err(io::Error::other)?;
        let mut pieces = source.await?;
        let writer = BufWriter::with_capacity(self.server.store.clone(), self.key.clone(), PART);
        let mut writer = writer.with_max_concurrency(2);
        let sent = async {
            while let Some(piece) = answer(pieces.try_next()).await?? {
                answer(writer.put(piece)).await?.map_err(Cause::into_io)?;
            }
            Ok(())
        };
        if let Err(error) = sent.await {
            let _ = answer(writer.abort()).await;
            return Err(error);
        }
        answer(writer.shutdown()).await?
    }

    fn hdfs(&self) -> io::Result<&Client> {
        (self.server.hdfs.as_ref()).ok_or_else(|| ErrorKind::Unsupported.into())
    }

    fn path(&self) -> String {
        format!("/{}", self.key)
    }
}

impl From<ObjectMeta> for Entry {
    fn from(file: ObjectMeta) -> Self {
        Self {
            name: file.location.filename().unwrap_or_default().to_owned(),
            is_dir: false,
            size: file.size,
            modified: file.last_modified.into(),
            etag: file.e_tag,
        }
    }
}

impl From<FileStatus> for Entry {
    fn from(status: FileStatus) -> Self {
        Self {
            name: status.path.rsplit('/').next().unwrap_or_default().into(),
            is_dir: status.isdir,
            size: status.length as u64,
            modified: SystemTime::UNIX_EPOCH + Duration::from_millis(status.modification_time),
            etag: None,
        }
    }
}

/// A client's error, of which callers tell two kinds apart.
trait Cause {
    fn into_io(self) -> io::Error;
}

impl Cause for object_store::Error {
    fn into_io(self) -> io::Error {
        match self {
            Self::AlreadyExists { .. } => ErrorKind::AlreadyExists.into(),
            other => other.into(),
        }
    }
}

impl Cause for HdfsError {
    fn into_io(self) -> io::Error {
        match self {
            Self::FileNotFound(_) => ErrorKind::NotFound.into(),
            Self::AlreadyExists(_) => ErrorKind::AlreadyExists.into(),
            // The lines after the first are the name node's stack.
            Self::RPCError(_, text) => io::Error::other(text.lines().next().unwrap_or_default()),
            other => io::Error::other(other),
        }
    }
}

fn call<T: Send, E: Cause>(exchange: impl Future<Output = Result<T, E>> + Send) -> io::Result<T> {
    wait(async { answer(exchange).await?.map_err(Cause::into_io) })
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
