//! What runs cost, from the usage that their providers report.

use fellow::{
    Agent, AgentBuilder, Command, Context, Conversation, ErrorKind, FileStore, Message, Price,
    Stop, Usage,
};
use serde_json::{Value, json};

use crate::{
    protocol::{CLAUDE, Chat, GEMINI, Generate, Messages, claude, look_and_fail, message},
    server::{Script, Server},
    wire::events,
};

/// A dollar for a token in, and ten for one out. The usual reply then costs 60.
fn price() -> Price {
    Price::per_million(1e6, 1e7)
        .cache_read(0.5e6)
        .cache_write(2e6)
}

fn priced(server: &Server) -> AgentBuilder {
    Agent::builder(Messages.client(server))
        .commands(look_and_fail())
        .price(CLAUDE, price())
}

fn cached_reply() -> Script {
    let mut reply = message(json!([{"type": "text", "text": "Done."}]), "end_turn");
    reply["usage"] = json!({"input_tokens": 1, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 10, "output_tokens": 2});
    Script::ok(reply)
}

#[tokio::test]
async fn the_cache_is_priced_at_its_own_rates_and_never_guessed() {
    let server = Server::start([cached_reply()]).await;
    let plain = Price::per_million(1e6, 1e7);
    for (price, cost) in [
        (price(), Some(91.0)),
        (plain.cache_read(1.0), None),
        (plain, None),
    ] {
        let agent = Agent::builder(Messages.client(&server)).price(CLAUDE, price);
        let outcome = agent.build().unwrap().run("Go.").await.unwrap();
        assert_eq!(
            (outcome.cost(), outcome.conversation().cost()),
            (cost, cost)
        );
    }
}

#[tokio::test]
async fn a_cost_that_the_provider_reports_wins() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25});
    let server = Server::start([Script::ok(
        json!({"choices": [{"message": {"content": "hi"}}], "usage": usage}),
    )])
    .await;
    let agent = Agent::builder(Chat.client(&server))
        .price("model", price())
        .build()
        .unwrap();
    assert_eq!(agent.run("Go.").await.unwrap().cost(), Some(0.25));
}

#[tokio::test]
async fn fallbacks_summaries_side_questions_and_sub_agents_count_by_their_models() {
    let down = Server::start([Script::new(401, "")]).await;
    let overflow = Script::new(400, json!({"error": {"message": "Prompt too long"}}));
    let calls = Script::calls([("ponder", "{}"), ("clerk", r#"{"task": "Help."}"#)]);
    let chat_model = Server::start([
        overflow,
        Chat.says("In short."),
        calls,
        Chat.says("Aside."),
        Chat.says("Done."),
    ])
    .await;
    let gemini = Server::start([Generate.says("Helped.")]).await;

    let clerk = Agent::builder(Generate.client(&gemini))
        .build()
        .unwrap()
        .into_command("clerk", "Helps.");
    let ponder = async |_: Value, ctx: Context| ctx.ask("Why?").await;
    let agent = priced(&down)
        .fallback(Chat.client(&chat_model))
        .commands(clerk)
        .commands(Command::from_schema(
            "ponder",
            "Ponders.",
            json!({}),
            ponder,
        ))
        .price("model", price())
        .price(GEMINI, Price::per_million(1e6, 1e6));
    let turn = |_| {
        [
            Message::user("word ".repeat(400)),
            Message::assistant("Noted."),
        ]
    };
    let chat = Conversation::from_messages((0..4).flat_map(turn));
    let outcome = agent
        .build()
        .unwrap()
        .run("Go.")
        .conversation(&chat)
        .await
        .unwrap();

    assert_eq!(outcome.finished().unwrap(), "Done.");
    let expected = [
        (GEMINI.to_owned(), Usage::new(10, 5)),
        ("model".to_owned(), Usage::new(40, 20)),
    ]
    .into();
    assert_eq!(
        (outcome.usage_by_model(), &chat.usage_by_model()),
        (&expected, &expected)
    );
    assert_eq!((outcome.cost(), chat.cost()), (Some(255.0), Some(255.0)));
}

#[tokio::test]
async fn the_limit_holds_across_a_restart() {
    let server = Server::start([Messages.thinks_and_calls()]).await;
    let folder = tempfile::tempdir().unwrap();
    let open = || Conversation::open(FileStore::new(folder.path()), "chat");
    let limited = |dollars| priced(&server).max_cost(dollars).build().unwrap();

    let outcome = limited(100.0)
        .run("Go.")
        .conversation(&open().await.unwrap())
        .await
        .unwrap();
    assert_eq!(
        (outcome.stop(), outcome.cost()),
        (Stop::CostLimit, Some(120.0))
    );
    drop(outcome);
    let chat = open().await.unwrap();
    assert_eq!(
        limited(100.0).resume(&chat).await.unwrap().stop(),
        Stop::CostLimit
    );
    assert_eq!(server.received().len(), 2);
    let outcome = limited(150.0).resume(&chat).await.unwrap();
    assert_eq!((outcome.cost(), chat.cost()), (Some(60.0), Some(180.0)));
}

#[tokio::test]
async fn with_a_limit_a_missing_rate_fails_before_the_first_request() {
    let server = Server::start([Messages.says("hi")]).await;
    let plain = Price::per_million(3.0, 15.0);
    let error_of = async |agent: AgentBuilder| match agent.max_cost(2.0).build() {
        Ok(agent) => agent.run("Go.").await.unwrap_err(),
        Err(error) => error,
    };
    for (agent, words) in [
        (Agent::builder(Chat.client(&server)), "a price"),
        (
            priced(&server).price(CLAUDE, plain.cache_read(0.3)),
            "cache_write",
        ),
        (
            priced(&server)
                .fallback(Generate.client(&server))
                .price(GEMINI, plain),
            "cache_read",
        ),
    ] {
        let error = error_of(agent).await;
        assert!(
            error.kind() == ErrorKind::Setup && error.message().contains(words),
            "{error:?}"
        );
    }
    assert!(server.received().is_empty());
    let uncached = Agent::builder(claude(&server).prompt_cache(false).build().unwrap());
    uncached
        .price(CLAUDE, plain)
        .max_cost(2.0)
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_stream_that_breaks_counts_what_it_had_reported() {
    let whole = Messages.stream_of(&["hi"]);
    let broken = Script::ok(&whole[..whole.find("event: message_delta").unwrap()]);
    let server = Server::start([broken, Script::ok(whole)]).await;
    let outcome = priced(&server).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(
        (outcome.usage(), outcome.cost()),
        (Usage::new(20, 6), Some(80.0))
    );
}

/// A reply with these counts, which are reported at the start of a stream, and 1,000 tokens out.
fn using(usage: Value) -> Script {
    let opening = json!({"content": [{"type": "text", "text": "Done."}], "usage": usage});
    Script::ok(events([
        json!({"type": "message_start", "message": opening}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1000}}),
        json!({"type": "message_stop"}),
    ]))
}

fn for_an_hour(tokens: u64) -> Value {
    json!({"cache_creation_input_tokens": tokens, "cache_creation": {"ephemeral_1h_input_tokens": tokens}})
}

#[tokio::test]
async fn a_price_has_a_tier_and_a_rate_for_each_lifetime_of_the_cache() {
    let tiered = Price::per_million(0.1, 0.5).above(100_000, Price::per_million(0.5, 2.5));
    let cached = Price::per_million(3.0, 0.0).cache_write(3.75);
    for (usage, price, cost) in [
        (json!({"input_tokens": 150_000}), tiered, Some(0.0775)),
        (json!({"input_tokens": 100_000}), tiered, Some(0.0105)),
        (for_an_hour(100_000), cached.cache_write_1h(6.0), Some(0.6)),
        (for_an_hour(100_000), cached, None),
    ] {
        let server = Server::start([using(usage)]).await;
        let agent = Agent::builder(Messages.client(&server)).price(CLAUDE, price);
        assert_eq!(
            agent.build().unwrap().run("Go.").await.unwrap().cost(),
            cost
        );
    }
}

#[cfg(feature = "prices")]
#[tokio::test]
async fn the_built_in_prices_have_tiers_and_lifetimes_and_guess_nothing() {
    for (model, usage, cents) in [
        (
            "claude-haiku-5-5",
            json!({"input_tokens": 150_000}),
            Some(7.75),
        ),
        (
            "claude-haiku-5-5",
            json!({"input_tokens": 50_000}),
            Some(0.55),
        ),
        ("claude-sonnet-4-5", for_an_hour(100_000), Some(61.5)),
        ("claude-whale-1", json!({"input_tokens": 1}), None),
    ] {
        let server = Server::start([using(usage)]).await;
        let client = fellow::Anthropic::builder(model)
            .base_url(&server.url)
            .api_key("");
        let agent = Agent::builder(client.build().unwrap()).build().unwrap();
        let cost = agent.run("Go.").await.unwrap().cost();
        assert_eq!(
            cost.map(|dollars| (dollars * 1e6).round() / 1e4),
            cents,
            "{model}"
        );
        let limited = agent.run("Go.").max_cost(0.001).await;
        assert_eq!(limited.is_ok(), cents.is_some(), "{model}");
    }
}

#[cfg(feature = "prices")]
#[tokio::test]
async fn the_built_in_prices_are_those_of_the_clients_provider() {
    use fellow::{OpenAi, Provider};

    let server = Server::start([Chat.says("hi")]).await;
    for (provider, model, is_listed) in [
        (Provider::OpenAi, fellow::DEFAULT_MODEL, true),
        (Provider::Azure, "gpt-6-luna", true),
        (Provider::Gemini, GEMINI, true),
        (Provider::Mistral, "mistral-large-latest", true),
        (Provider::XAi, "grok-4", true),
        (Provider::Ollama, "gpt-6-luna", false),
    ] {
        let client = OpenAi::builder(model)
            .provider(provider)
            .base_url(&server.url);
        let agent = Agent::builder(client.api_key("").build().unwrap());
        let cost = agent.build().unwrap().run("Go.").await.unwrap().cost();
        assert_eq!(
            cost.is_some_and(|dollars| dollars > 0.0),
            is_listed,
            "{provider}"
        );
    }
}
