//! Compares the embedded model's speed with that of a server of the same model, then measures its
//! memory with a full window.
//!
//! Usage: `bench-local BASE_URL MODEL`

use std::{env, fs, sync::OnceLock, time::Instant};

use anyhow::{Context, Result, bail, ensure};
use fellow::{Client, Delta, Local, Message, OpenAi, Request};

const ROUNDS: usize = 5;
const OUTPUT_TOKENS: u32 = 48;
const SENTENCE: &str = "The keeper climbed the stairs at dusk and lit the lantern. ";
/// About as long as a first request with one or two commands.
const SHORT_SENTENCES: usize = 20;
/// So many nearly fill the default window.
const LONG_SENTENCES: usize = 246;

struct Speed {
    prompt_tokens: u64,
    prompt_per_second: f64,
    output_per_second: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [url, model] = arguments.as_slice() else {
        bail!("usage: bench-local BASE_URL MODEL")
    };
    let server = OpenAi::builder(model)
        .base_url(url)
        .api_key("")
        .temperature(0.0);
    let server = server.max_reply_tokens(OUTPUT_TOKENS).build()?;
    let local = Local::builder()
        .max_reply_tokens(OUTPUT_TOKENS as usize)
        .build()?;

    // Both load their weights at the first request.
    measure(&server, &story(1)).await?;
    measure(&local, &story(1)).await?;

    compare(&local, &server, SHORT_SENTENCES, ROUNDS).await?;
    println!("peak memory: {}", peak_memory());
    compare(&local, &server, LONG_SENTENCES, 1).await?;
    println!("peak memory: {}", peak_memory());
    Ok(())
}

/// The two take turns, so that other load on the machine falls on both.
async fn compare(local: &Local, server: &OpenAi, sentences: usize, rounds: usize) -> Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..rounds {
        let messages = story(sentences);
        pairs.push((
            measure(local, &messages).await?,
            measure(server, &messages).await?,
        ));
    }
    println!(
        "a prompt of {} tokens, median of {rounds}:",
        pairs[0].0.prompt_tokens
    );
    let report = |what, rate: fn(&Speed) -> f64| {
        let ours = sorted(pairs.iter().map(|(ours, _)| rate(ours)))[rounds / 2];
        let theirs = sorted(pairs.iter().map(|(_, theirs)| rate(theirs)))[rounds / 2];
        let ratios = sorted(pairs.iter().map(|(ours, theirs)| rate(ours) / rate(theirs)));
        let low = ratios[0];
        let median = ratios[rounds / 2];
        let high = ratios[rounds - 1];
        println!(
            "  {what} tokens a second: Local {ours:.1}, server {theirs:.1}, \
             ratio {median:.2} ({low:.2} to {high:.2})"
        );
    };
    report("prompt", |speed| speed.prompt_per_second);
    report("output", |speed| speed.output_per_second);
    Ok(())
}

/// It starts with a random number, so that neither side has it in its prompt cache.
fn story(sentences: usize) -> [Message; 2] {
    let role = format!("{:06} You write stories.", fastrand::u32(..1_000_000));
    let task = SENTENCE.repeat(sentences) + "Write a long story about this keeper.";
    [Message::system(role), Message::user(task)]
}

/// The prompt takes until the first piece of text; the output takes the rest.
async fn measure(client: &dyn Client, messages: &[Message]) -> Result<Speed> {
    let start = Instant::now();
    let first_piece = OnceLock::new();
    let listener = |_: Delta<'_>| _ = first_piece.set(Instant::now());
    let usage = client
        .complete(Request::new(messages).with_listener(&listener))
        .await?
        .usage();
    let first_piece = first_piece.get().context("the model wrote nothing")?;
    ensure!(
        usage.output_tokens() > 1,
        "{} reported too few tokens to time",
        client.model()
    );
    Ok(Speed {
        prompt_tokens: usage.input_tokens(),
        prompt_per_second: usage.input_tokens() as f64 / (*first_piece - start).as_secs_f64(),
        output_per_second: (usage.output_tokens() - 1) as f64 / first_piece.elapsed().as_secs_f64(),
    })
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn peak_memory() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    match peak.and_then(|kibibytes| kibibytes.trim().parse::<f64>().ok()) {
        Some(kibibytes) => format!("{:.2} GB", kibibytes * 1024.0 / 1e9),
        None => "only measured on Linux".to_owned(),
    }
}
