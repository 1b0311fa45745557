//! Spans, read back through OpenTelemetry.

use fellow::{Conversation, Error, ErrorKind, ModelSettings, Usage};
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::{Value, json};
use tracing_subscriber::layer::SubscriberExt;

use crate::{fixtures::*, recovery::Shaky};

fn attribute(span: &SpanData, key: &str) -> String {
    let found = span
        .attributes
        .iter()
        .rfind(|pair| pair.key.as_str() == key);
    found
        .unwrap_or_else(|| panic!("{key} is not in {span:?}"))
        .value
        .to_string()
}

#[tokio::test(start_paused = true)]
async fn spans_follow_the_conventions_and_hold_content_only_on_request() {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder()
        .with_simple_exporter(exporter.clone())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    // With a single subscriber, tracing would go by whichever test first reaches a span.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _listening = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
    let spans_of_a_run = async |with_content| {
        let client = script()
            .fail(Error::new(ErrorKind::RateLimit, "private words"))
            .reply(calls([("pay", n(424242)), ("look", json!({}))]).with_usage(Usage::new(10, 2)))
            .reply(
                says("private answer")
                    .with_usage(Usage::new(20, 3).with_cache_write_tokens(7))
                    .with_response_id("reply-2")
                    .with_response_model("scripted-0501"),
            );
        let agent = fellow::Agent::builder(client)
            .commands(fellow::commands![pay, look])
            .state(Effects::default());
        let agent = agent
            .name("clerk")
            .instructions("private rules")
            .trace_content(with_content);
        let chat = Conversation::open(Shaky::default(), "bills").await.unwrap();
        exporter.reset();
        agent
            .build()
            .unwrap()
            .run("private task")
            .settings(
                ModelSettings::default()
                    .with_temperature(0.5)
                    .with_max_reply_tokens(900),
            )
            .conversation(&chat)
            .await
            .unwrap();
        <[SpanData; 6]>::try_from(exporter.get_finished_spans().unwrap()).unwrap()
    };

    let spans = spans_of_a_run(false).await;
    let [limited, asked, paid, failed, answered, run] = &spans;
    assert_eq!(
        [&run.name, &asked.name, &paid.name],
        ["invoke_agent clerk", "chat scripted", "execute_tool pay"]
    );
    assert!(
        spans[..5]
            .iter()
            .all(|span| span.parent_span_id == run.span_context.span_id())
    );
    assert_eq!(
        [&asked.span_kind, &paid.span_kind],
        [&SpanKind::Client, &SpanKind::Internal]
    );
    let expected = [
        (run, "gen_ai.operation.name", "invoke_agent"),
        (run, "gen_ai.conversation.id", "bills"),
        (run, "gen_ai.usage.input_tokens", "30"),
        (asked, "gen_ai.request.model", "scripted"),
        (asked, "gen_ai.usage.output_tokens", "2"),
        (asked, "gen_ai.request.temperature", "0.5"),
        (asked, "gen_ai.request.max_tokens", "900"),
        (answered, "gen_ai.response.id", "reply-2"),
        (answered, "gen_ai.response.model", "scripted-0501"),
        (answered, "gen_ai.usage.cache_write.input_tokens", "7"),
        (run, "gen_ai.usage.cache_write.input_tokens", "7"),
        (paid, "gen_ai.tool.name", "pay"),
        (paid, "gen_ai.tool.call.id", "same"),
        (limited, "error.type", "rate_limit"),
        (failed, "error.type", "command_error"),
    ];
    for (span, key, value) in expected {
        assert_eq!(attribute(span, key), value);
    }
    assert!(matches!(
        [&failed.status, &paid.status],
        [Status::Error { .. }, Status::Unset]
    ));
    let attributes = format!("{:?}", spans.each_ref().map(|span| &span.attributes));
    assert!(!attributes.contains("private") && !attributes.contains("pay 424242"));

    let [_, asked, paid, _, answered, _] = spans_of_a_run(true).await;
    assert_eq!(
        attribute(&paid, "gen_ai.tool.call.arguments"),
        r#"{"n":424242}"#
    );
    assert_eq!(
        attribute(&paid, "gen_ai.tool.call.result"),
        "pay 424242 done"
    );
    assert_has(
        &attribute(&answered, "gen_ai.output.messages"),
        &["private answer"],
    );
    assert_eq!(
        serde_json::from_str::<Value>(&attribute(&asked, "gen_ai.input.messages")).unwrap(),
        json!([{"role": "user", "parts": [{"type": "text", "content": "private task"}]}])
    );
}
