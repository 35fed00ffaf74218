//! The client for a bucket, configured by the usual `AWS_` variables.
//!
//! S3 explains a refused signature by repeating the key's id and the session token. Refusals are cut
//! down to their code and message here, before any error can quote them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use tokio::runtime::Handle;

pub(super) fn open(
    bucket: &str,
    runtime: Handle,
    patience: Duration,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let builder = AmazonS3Builder::from_env();
    let is_plain = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key))
        .is_some_and(|endpoint| endpoint.starts_with("http://"));
    let store = builder
        .with_bucket_name(bucket)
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
        .with_http_connector(Discreet(SpawnedReqwestConnector::new(runtime)))
        .build()?;
    Ok(Arc::new(store))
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
        let response = self.0.execute(request).await?;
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
