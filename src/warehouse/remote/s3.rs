//! The client for a bucket, configured by the usual `AWS_` variables.
//!
//! S3 explains a refused signature by repeating the key's id and the session token. Refusals are cut
//! down to their code and message here, before any error can quote them.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService, SpawnedReqwestConnector,
};
use object_store::path::Path as Key;
use object_store::signer::Signer;
use object_store::{ClientConfigKey, ClientOptions, RetryConfig};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use url::Position;

#[derive(Debug)]
pub(super) struct Bucket {
    pub store: AmazonS3,
    region: String,
    runtime: Handle,
    /// For [`Self::remove_marker`], which few commands need.
    client: OnceCell<HttpClient>,
}

impl Bucket {
    pub fn open(name: &str, runtime: Handle, patience: Duration) -> object_store::Result<Self> {
        let builder = AmazonS3Builder::from_env();
        let is_plain = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
            .iter()
            .find_map(|key| builder.get_config_value(key))
            .is_some_and(|endpoint| endpoint.starts_with("http://"));
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
        let store = builder
            .with_bucket_name(name)
            .with_allow_http(is_plain)
            .with_config(
                AmazonS3ConfigKey::Client(ClientConfigKey::Timeout),
                format!("{}s", (patience * 2).as_secs()),
            )
            .with_retry(RetryConfig {
                retry_timeout: patience,
                max_retries: 20,
                ..RetryConfig::default()
            })
            .with_http_connector(Discreet(SpawnedReqwestConnector::new(runtime.clone())))
            .build()?;
        Ok(Self {
            store,
            region: region.unwrap_or_else(|| "us-east-1".into()),
            runtime,
            client: OnceCell::new(),
        })
    }

    /// Removes the object `KEY/`, by which Hadoop and the console mark a directory, if there is one.
    ///
    /// The store drops a closing slash from every key, so this request is made here.
    pub async fn remove_marker(&self, key: &Key) -> io::Result<()> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = "DELETE".parse().map_err(io::Error::other)?;
        // Only a signed URL tells where the store would send a request.
        let signed = (self.store).signed_url(request.method().clone(), key, Duration::ZERO);
        let url = signed.await?;
        let address = format!("{}/", &url[..Position::AfterPath]);
        *request.uri_mut() = address.parse().map_err(io::Error::other)?;
        let credential = self.store.credentials().get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", &self.region).authorize(&mut request, None);

        let options = ClientOptions::new().with_allow_http(url.scheme() == "http");
        let connector = Discreet(SpawnedReqwestConnector::new(self.runtime.clone()));
        let connect = || async { connector.connect(&options) };
        let client = self.client.get_or_try_init(connect).await?;
        let response = client.execute(request).await.map_err(io::Error::other)?;
        match response.status().as_u16() {
            200..300 | 404 => Ok(()),
            _ => Err(io::Error::other(format!(
                "the server answered {}",
                response.status()
            ))),
        }
    }
}

/// A connector or client whose refusals hold no credentials.
#[derive(Debug)]
struct Discreet<T>(T);

impl HttpConnector for Discreet<SpawnedReqwestConnector> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Discreet(self.0.connect(options)?)))
    }
}

#[async_trait]
impl HttpService for Discreet<HttpClient> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // A server may close a connection as it is reused. The store would not send a POST or a
        // conditional write again after that, but all of ours are safe to repeat.
        let repeatable = |error| HttpError::new(HttpErrorKind::Request, error);
        let response = self.0.execute(request).await.map_err(repeatable)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let reason = reason(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, reason.into()))
    }
}

fn reason(refusal: &str) -> String {
    let element = |name| {
        let (_, rest) = refusal.split_once(&format!("<{name}>"))?;
        rest.split('<').next()
    };
    let parts: Vec<_> = ["Code", "Message"].iter().filter_map(element).collect();
    parts.join(": ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_keeps_only_its_code_and_message() {
        let refusal = "<Error><Code>SignatureDoesNotMatch</Code><Message>Check your key.</Message>\
            <AWSAccessKeyId>id</AWSAccessKeyId><CanonicalRequest>token</CanonicalRequest></Error>";
        assert_eq!(
            super::reason(refusal),
            "SignatureDoesNotMatch: Check your key."
        );
    }
}
