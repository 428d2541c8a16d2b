//! OpenTelemetry spans.

use std::time::SystemTime;

use axum::http::HeaderMap;
use jiff::Timestamp;
use lockwork_core::{Result, Run};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue, TraceId};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use super::export;
use super::phases::{Phase, attributes_of};

const NAME: &str = "lockwork";

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// `None` unless OpenTelemetry's variables name an endpoint. `variable` must read this process's
    /// environment, as the SDK does.
    pub fn configured_by<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Self>> {
        let Some(exporter) = export::exporter(&variable)? else { return Ok(None) };
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let mut resource = Resource::builder().with_attribute(version);
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name"));
        if !is_named {
            resource = resource.with_service_name(NAME);
        }
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        let provider = provider.with_batch_exporter(exporter).build();
        Ok(Some(Self { tracer: provider.tracer(NAME), provider }))
    }

    /// Sends what is left. The SDK gives that five seconds.
    pub(crate) async fn flush(&self) {
        let provider = self.provider.clone();
        tokio::task::spawn_blocking(move || provider.shutdown()).await.ok();
    }

    pub(super) fn request(
        &self,
        method: &'static str,
        route: &str,
        headers: &HeaderMap,
    ) -> Context {
        let parent = TraceContextPropagator::new()
            .extract_with_context(&Context::new(), &HeaderExtractor(headers));
        let span = SpanBuilder::from_name(format!("{method} {route}")).with_kind(SpanKind::Server);
        let span = span.with_attributes([
            KeyValue::new("http.request.method", method),
            KeyValue::new("http.route", route.to_owned()),
        ]);
        parent.with_span(span.start_with_context(&self.tracer, &parent))
    }

    /// Returns the parent of its phases.
    pub(super) fn run(&self, run: &Run, ended_at: Timestamp, cause: &Context) -> Context {
        let mut attributes = attributes_of(&run.usage);
        attributes.extend([
            KeyValue::new("lockwork.run.id", run.id.to_string()),
            KeyValue::new("lockwork.run.status", run.status.to_string()),
            KeyValue::new("gen_ai.agent.name", run.spec.agent_key()),
            KeyValue::new("gen_ai.request.model", run.spec.model.to_string()),
        ]);
        attributes
            .extend(run.error.iter().map(|it| KeyValue::new("error.type", it.code.to_string())));
        let (time, passed) = (run.created_at..ended_at, run.error.is_none());
        let span = self.record(Phase { name: "run", time, passed, attributes }, cause);
        Context::new().with_remote_span_context(span.span_context().clone())
    }

    pub(super) fn phase(&self, phase: Phase, run: &Context) {
        self.record(phase, run);
    }

    fn record(&self, phase: Phase, parent: &Context) -> impl Span + use<> {
        let Phase { name, time, passed, attributes } = phase;
        let span = SpanBuilder::from_name(name).with_start_time(system_time(time.start));
        let mut span = span.with_attributes(attributes).start_with_context(&self.tracer, parent);
        if !passed {
            span.set_status(Status::error(""));
        }
        span.end_with_timestamp(system_time(time.end));
        span
    }
}

pub(super) fn end_request(request: &Context, status: u16, actor: Option<String>) {
    let span = request.span();
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status)));
    span.set_attributes(actor.map(|id| KeyValue::new("enduser.id", id)));
    if status >= 500 {
        span.set_status(Status::error(""));
    }
    span.end();
}

fn system_time(at: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + at.as_duration().unsigned_abs()
}

pub(super) fn id_of(request: &Context) -> TraceId {
    request.span().span_context().trace_id()
}
