//! Metrics, read back through OpenTelemetry.

use std::{collections::BTreeMap, time::Duration};

use fellow::{Agent, Error, ErrorKind, Usage, Worker, commands};
use opentelemetry::KeyValue;
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporter, SdkMeterProvider,
    data::{AggregatedMetrics, MetricData},
};
use serde_json::json;
use tokio::time::sleep;
use tracing::{Dispatch, subscriber::DefaultGuard};
use tracing_opentelemetry::MetricsLayer;
use tracing_subscriber::layer::SubscriberExt;

use crate::{fixtures::*, service::store::SharedStore};

struct Meters {
    exporter: InMemoryMetricExporter,
    provider: SdkMeterProvider,
    /// With a single subscriber, tracing would go by whichever test first reaches an event.
    _second: Dispatch,
    _listening: DefaultGuard,
}

/// A data point's attributes, and its value or its sum.
type Point = (BTreeMap<String, String>, f64);

impl Meters {
    fn listen() -> Self {
        let exporter = InMemoryMetricExporter::default();
        let provider = SdkMeterProvider::builder()
            .with_periodic_exporter(exporter.clone())
            .build();
        let subscriber = tracing_subscriber::registry().with(MetricsLayer::new(provider.clone()));
        Self {
            exporter,
            provider,
            _second: Dispatch::new(tracing_subscriber::registry()),
            _listening: tracing::subscriber::set_default(subscriber),
        }
    }

    fn read(&self) -> BTreeMap<String, Vec<Point>> {
        self.provider.force_flush().unwrap();
        let exported = self.exporter.get_finished_metrics().unwrap().pop().unwrap();
        let metrics = exported.scope_metrics().flat_map(|scope| scope.metrics());
        let points = |data: &AggregatedMetrics| match data {
            AggregatedMetrics::F64(data) => points_of(data, |value| value),
            AggregatedMetrics::U64(data) => points_of(data, |value| value as f64),
            AggregatedMetrics::I64(data) => points_of(data, |value| value as f64),
        };
        metrics
            .map(|metric| (metric.name().to_owned(), points(metric.data())))
            .collect()
    }
}

fn points_of<T: Copy>(data: &MetricData<T>, float: fn(T) -> f64) -> Vec<Point> {
    let point = |attributes: Vec<&KeyValue>, value| {
        let attributes = attributes
            .iter()
            .map(|pair| (pair.key.to_string(), pair.value.to_string()));
        (attributes.collect(), float(value))
    };
    match data {
        MetricData::Gauge(gauge) => gauge
            .data_points()
            .map(|it| point(it.attributes().collect(), it.value()))
            .collect(),
        MetricData::Sum(sum) => sum
            .data_points()
            .map(|it| point(it.attributes().collect(), it.value()))
            .collect(),
        MetricData::Histogram(histogram) => histogram
            .data_points()
            .map(|it| point(it.attributes().collect(), it.sum()))
            .collect(),
        MetricData::ExponentialHistogram(_) => Vec::new(),
    }
}

#[tokio::test(start_paused = true)]
async fn requests_calls_and_runs_are_measured_under_the_conventions_names() {
    let meters = Meters::listen();
    let client = script()
        .fail(Error::new(ErrorKind::RateLimit, "private words"))
        .reply(calls([("pay", slow(1, 30))]).with_usage(Usage::new(10, 2)))
        .reply(says("private answer").with_usage(Usage::new(20, 3).with_cached_tokens(8)));
    let agent = Agent::builder(client)
        .commands(commands![pay])
        .state(Effects::default());
    agent
        .name("clerk")
        .build()
        .unwrap()
        .run("private task")
        .await
        .unwrap();

    let metrics = meters.read();
    let of = |name: &str| &metrics[&format!("gen_ai.{name}")];
    let attributes = json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "custom",
        "gen_ai.request.model": "scripted", "gen_ai.token.modality": "unknown",
    });
    assert_eq!(
        json!(of("client.inference.usage.input_tokens")),
        json!([[attributes, 30.0]])
    );
    assert_eq!(of("client.inference.usage.output_tokens")[0].1, 5.0);
    assert_eq!(
        of("client.inference.usage.cache_read.input_tokens")[0].1,
        8.0
    );
    assert_eq!(of("client.inference.operation.input_tokens")[0].1, 30.0);
    assert_eq!(of("client.inference.time_to_first_chunk").len(), 1);
    let errors = of("client.inference.duration")
        .iter()
        .filter_map(|(attributes, _)| attributes.get("error.type"));
    assert_eq!(Vec::from_iter(errors), ["rate_limit"]);
    let (call, seconds) = &of("execute_tool.duration")[0];
    assert_eq!(
        (call["gen_ai.tool.name"].as_str(), seconds.round()),
        ("pay", 30.0)
    );
    let (run, seconds) = &of("invoke_agent.duration")[0];
    assert_eq!(
        (run["gen_ai.agent.name"].as_str(), seconds.floor()),
        ("clerk", 30.0)
    );
    assert!(!metrics.contains_key("gen_ai.client.inference.usage.reasoning.output_tokens"));
    assert!(!format!("{metrics:?}").contains("private"));
}

#[tokio::test(start_paused = true)]
async fn a_full_worker_tells_of_the_backlog_that_grows_behind_it() {
    sleep(Duration::from_secs(3600)).await;
    let meters = Meters::listen();
    let client = model(|request| match request.messages().len() {
        1 => Ok(calls([("look", slow(1, 100))])),
        _ => Ok(says("Done.")),
    });
    let agent = clerk(client, &Effects::default()).build().unwrap();
    let store = SharedStore::default();
    let _worker = Worker::new(store.clone(), move |chat| agent.resume(chat))
        .concurrency(2)
        .spawn();
    for number in 0..7 {
        store
            .open(&number.to_string())
            .await
            .push("Look.")
            .await
            .unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    let gauges = || {
        let metrics = meters.read();
        ["running", "backlog", "lag"].map(|name| metrics[&format!("fellow.worker.{name}")][0].1)
    };
    sleep(Duration::from_secs(45)).await;
    let [running, backlog, lag] = gauges();
    assert_eq!((running, backlog), (2.0, 5.0));
    assert!((48.0..=51.0).contains(&lag), "{lag}");
    sleep(Duration::from_secs(1000)).await;
    assert_eq!(gauges(), [0.0; 3]);
}
