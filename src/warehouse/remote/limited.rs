//! An HDFS whose reads are given up if they hang, where its client would wait for ever.

use std::fmt;
use std::io;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::server::answer;

/// Only reads are limited: queries do nothing else, and the warehouse's steps limit themselves.
#[derive(Debug)]
pub(super) struct Limited(pub HdfsObjectStore);

fn silent(error: io::Error) -> Error {
    Error::Generic {
        store: "HDFS",
        source: error.into(),
    }
}

impl fmt::Display for Limited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Limited {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let got = answer(self.0.get_opts(path, options)).await;
        let mut got = got.map_err(silent)??;
        if let GetResultPayload::Stream(pieces) = got.payload {
            let pieces = stream::try_unfold(pieces, |mut pieces| async move {
                let piece = answer(pieces.try_next()).await.map_err(silent)??;
                Ok::<_, Error>(piece.map(|piece| (piece, pieces)))
            });
            got.payload = GetResultPayload::Stream(pieces.boxed());
        }
        Ok(got)
    }

    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.0.put_opts(path, bytes, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}
