//! Metrics, named by version 0.1.0 of OpenTelemetry's conventions for generative AI.
//!
//! Each is a `tracing` event whose fields have the prefixes that `tracing-opentelemetry` reads.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{Level, event, event_enabled};

use crate::{
    client::{Client, Reply},
    error::Error,
    trace::error_type,
};

const TARGET: &str = "fellow::metrics";

pub(crate) fn are_wanted() -> bool {
    event_enabled!(target: TARGET, Level::TRACE, histogram.any)
}

/// `None` if nobody would hear how long the work took.
pub(crate) fn start() -> Option<Instant> {
    if !are_wanted() {
        return None;
    }
    Some(Instant::now())
}

pub(crate) fn record_request(
    client: &dyn Client,
    answer: Result<&Reply, &Error>,
    took: Duration,
    first_chunk_after: Option<Duration>,
) {
    event!(
        target: TARGET,
        Level::TRACE,
        histogram.gen_ai.client.inference.duration = took.as_secs_f64(),
        histogram.gen_ai.client.inference.time_to_first_chunk = first_chunk_after.map(|time| time.as_secs_f64()),
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = client.provider(),
        gen_ai.request.model = client.model(),
        gen_ai.response.model = answer.ok().and_then(Reply::response_model),
        "error.type" = answer.err().map(error_type),
    );
}

pub(crate) fn record_tokens(client: &dyn Client, reply: &Reply) {
    let usage = reply.usage();
    // A provider that reports nothing gives zeros, and the conventions take only known counts.
    let known = |count: u64| Some(count).filter(|count| *count > 0);
    event!(
        target: TARGET,
        Level::TRACE,
        monotonic_counter.gen_ai.client.inference.usage.input_tokens = known(usage.input_tokens()),
        monotonic_counter.gen_ai.client.inference.usage.output_tokens = known(usage.output_tokens()),
        monotonic_counter.gen_ai.client.inference.usage.cache_read.input_tokens = known(usage.cached_tokens()),
        monotonic_counter.gen_ai.client.inference.usage.cache_write.input_tokens = known(usage.cache_write_tokens()),
        monotonic_counter.gen_ai.client.inference.usage.reasoning.output_tokens = known(usage.reasoning_tokens()),
        gen_ai.token.modality = "unknown",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = client.provider(),
        gen_ai.request.model = client.model(),
        gen_ai.response.model = reply.response_model(),
    );
    event!(
        target: TARGET,
        Level::TRACE,
        histogram.gen_ai.client.inference.operation.input_tokens = known(usage.input_tokens()),
        histogram.gen_ai.client.inference.operation.output_tokens = known(usage.output_tokens()),
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = client.provider(),
        gen_ai.request.model = client.model(),
        gen_ai.response.model = reply.response_model(),
    );
}

pub(crate) fn record_run(agent: Option<&str>, error: Option<&Error>, began: Option<Instant>) {
    let Some(began) = began else { return };
    event!(
        target: TARGET,
        Level::TRACE,
        histogram.gen_ai.invoke_agent.duration = began.elapsed().as_secs_f64(),
        gen_ai.agent.name = agent,
        "error.type" = error.map(error_type),
    );
}

pub(crate) fn record_call(command: &str, has_failed: bool, began: Option<Instant>) {
    let Some(began) = began else { return };
    event!(
        target: TARGET,
        Level::TRACE,
        histogram.gen_ai.execute_tool.duration = began.elapsed().as_secs_f64(),
        gen_ai.tool.name = command,
        "gen_ai.tool.type" = "function",
        "error.type" = Some("command_error").filter(|_| has_failed),
    );
}

/// `lag` is how long the oldest of the waiting conversations has been due.
pub(crate) fn record_worker(running: usize, backlog: usize, lag: Duration) {
    event!(
        target: TARGET,
        Level::TRACE,
        gauge.fellow.worker.running = running,
        gauge.fellow.worker.backlog = backlog,
        gauge.fellow.worker.lag = lag.as_secs_f64(),
    );
}
