//! The way to the collector: OTLP over HTTP, with our own TLS.

use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, Result};
use lockwork_trust::{CaFile, Trust};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use tokio::runtime::Handle;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The SDK exports from a thread of its own, which has no runtime.
#[derive(Debug)]
struct Courier {
    client: reqwest::Client,
    runtime: Handle,
}

pub fn exporter<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Result<Option<SpanExporter>> {
    let setting = |name| {
        let names =
            ["OTEL_EXPORTER_OTLP_TRACES", "OTEL_EXPORTER_OTLP"].map(|it| format!("{it}_{name}"));
        names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let Some((name, endpoint)) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    if !Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err(invalid(format!("{name} is not an http or https URL")));
    }
    if let Some((name, _)) = setting("PROTOCOL").filter(|(_, value)| *value != "http/protobuf") {
        return Err(invalid(format!("{name} names a protocol other than http/protobuf")));
    }
    let ca = setting("CERTIFICATE").map(|(setting, path)| CaFile { setting, path: path.into() });
    let tls = Arc::new(Trust::new(ca)).client_config(&["http/1.1"]).map_err(Error::internal)?;
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        // The collector's key would go along to wherever a redirect points.
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT);
    let courier =
        Courier { client: client.build().map_err(Error::internal)?, runtime: Handle::current() };
    let exporter = SpanExporter::builder().with_http().with_http_client(courier).build();
    exporter.map(Some).map_err(|cause| invalid(format!("traces cannot be exported: {cause}")))
}

fn invalid(message: String) -> Error {
    let hint = "traces go by OTLP over HTTP, uncompressed, to a URL such as http://localhost:4318";
    Error::new(Code::InvalidConfig, message, hint)
}

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, request) = (self.client.clone(), request.try_into()?);
        let sent = self.runtime.spawn(async move { client.execute(request).await }).await?;
        let answer = sent.map_err(reqwest::Error::without_url).inspect_err(|cause| {
            tracing::warn!(%cause, "the trace collector cannot be reached");
        })?;
        if !answer.status().is_success() {
            tracing::warn!(status = answer.status().as_u16(), "the trace collector refuses spans");
        }
        let mut response = Response::new(Bytes::new());
        (*response.status_mut(), *response.headers_mut()) =
            (answer.status(), answer.headers().clone());
        Ok(response)
    }
}
