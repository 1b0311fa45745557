use std::sync::{Arc, Mutex};

use fellow::{Client, Error, ErrorKind, Message, Reply, Request, testing::ScriptedClient};
use serde_json::json;

use crate::scratch::{FORMS, Scratch, assert_error, assert_ok};

async fn lines(scratch: &Scratch, from: u64, to: u64) -> String {
    scratch
        .call(
            "view_file",
            json!({ "filepath": "a", "from_line": from, "to_line": to }),
        )
        .await
}

#[tokio::test]
async fn every_form_of_a_file_looks_the_same() {
    for form in FORMS {
        let scratch = Scratch::new()
            .with("a", form("één\n上\n😀 three"))
            .with("é é", form(""));
        assert_eq!(scratch.on("view_file", "a").await, "één\n上\n😀 three");
        assert_eq!(lines(&scratch, 2, 2).await, "上\n");
        assert_eq!(lines(&scratch, 0, 1).await, "één\n");
        assert_eq!(lines(&scratch, 3, u64::MAX).await, "😀 three");
        assert_eq!(
            lines(&scratch, 4, 9).await,
            "[INFO] There is no line 4: the last is line 3."
        );
        assert_error(&lines(&scratch, 3, 2).await, "before from_line");
        assert_eq!(
            scratch.on("view_file", "é é").await,
            "[INFO] The file is empty."
        );
    }
    let latin = Scratch::new().with("a", b"caf\xe9\r\nb\n");
    assert_eq!(latin.on("view_file", "a").await, "caf\u{fffd}\nb\n");
}

#[tokio::test]
async fn a_log_that_starts_like_a_failure_is_none() {
    let shown = Scratch::new()
        .with("a", "[ERROR] disk full\n")
        .on("view_file", "a")
        .await;
    assert!(
        shown.starts_with("[INFO]") && shown.ends_with("\n[ERROR] disk full\n"),
        "{shown}"
    );
}

#[tokio::test]
async fn following_the_notes_gives_the_whole_file() {
    let text: String = (1..=900)
        .map(|number| format!("línea {number}\n"))
        .collect();
    let scratch = Scratch::new().with("a", &text).max_output(1000);
    let mut seen = String::new();
    let mut shown = scratch.on("view_file", "a").await;
    while let Some((page, note)) = shown.split_once("[INFO]") {
        seen += page;
        let next = note
            .split_once("from_line=")
            .unwrap()
            .1
            .trim_end_matches('.');
        shown = lines(&scratch, next.parse().unwrap(), 9999).await;
    }
    assert_eq!(seen + &shown, text);
}

#[tokio::test]
async fn a_line_too_long_for_a_result_is_cut() {
    let shown = Scratch::new()
        .with("a", "é".repeat(50_000) + "\nb")
        .on("view_file", "a")
        .await;
    assert!(shown.starts_with("éé") && shown.contains("é\n[INFO] Line 1 is too long"));
    assert!(shown.ends_with("from_line=2."));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_end_of_a_huge_log_takes_little_memory() {
    use std::os::unix::fs::FileExt;

    if !crate::scratch::is_own_process(std::process::Command::new) {
        return;
    }
    let scratch = Scratch::new().with("a", "a line\n".repeat(2000));
    let log = std::fs::File::options()
        .write(true)
        .open(scratch.root.join("a"))
        .unwrap();
    // The hole is one line of a gigabyte, and takes no disk space.
    log.write_all_at(b"\nthe end\n", 1 << 30).unwrap();
    assert_eq!(lines(&scratch, 2002, 2002).await, "the end\n");
    assert!(lines(&scratch, 2001, 2001).await.contains("too long"));
    assert_error(
        &scratch.replace("a", "the end", "").await,
        "larger than 16 MiB",
    );
    assert!(crate::scratch::peak_memory_mib() < 150);
}

#[tokio::test]
async fn a_summary_is_asked_for_with_the_text() {
    for form in FORMS {
        let client = ScriptedClient::new().text("A greeting.").text("Less.");
        let mut scratch = Scratch::new()
            .with("a", form("héllo\nworld\n"))
            .with("empty", form(""));
        scratch.context = scratch.context.client(client.clone());
        assert_eq!(
            scratch.on("summarize_file", "a").await,
            "[OK] Summary:\nA greeting."
        );
        scratch
            .call("summarize_file", json!({ "filepath": "a", "max_chars": 3 }))
            .await;
        assert_eq!(
            scratch.on("summarize_file", "empty").await,
            "[INFO] The file is empty."
        );
        assert!(
            client.requests()[0]
                .last_text()
                .ends_with("\n\nhéllo\nworld\n")
        );
        assert!(client.requests()[1].last_text().ends_with("\n\nhél"));
    }
}

/// A model that refuses a long prompt, and answers any other with the marked words in it.
#[derive(Clone)]
struct Narrow {
    window: usize,
    requests: Arc<Mutex<usize>>,
}

#[fellow::async_trait]
impl Client for Narrow {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        *self.requests.lock().unwrap() += 1;
        let prompt = request.messages()[0].text();
        if prompt.len() > self.window {
            return Err(Error::new(ErrorKind::ContextOverflow, "too long"));
        }
        let marked: Vec<_> = prompt
            .split_whitespace()
            .filter(|word| word.contains('#'))
            .collect();
        Ok(Reply::new(Message::assistant(marked.join(" "))))
    }
}

#[tokio::test]
async fn a_file_larger_than_the_window_is_summarized_in_pieces() {
    let text: String = (0..20)
        .map(|n| format!("#{n}\n{}", "füller\n".repeat(1500)))
        .collect();
    let scratch = Scratch::new().with("a", text);
    let summarize = async |window| {
        let model = Narrow {
            window,
            requests: Arc::default(),
        };
        let context = scratch.context.clone().client(model.clone());
        let result =
            scratch
                .registry
                .call("summarize_file", r#"{"filepath": "a"}"#, &context.build());
        (
            result.await.text().to_owned(),
            *model.requests.lock().unwrap(),
        )
    };
    let all: Vec<_> = (0..20).map(|n| format!("#{n}")).collect();
    for (window, most_requests) in [(100_000, 9), (5000, 100)] {
        let (summary, requests) = summarize(window).await;
        assert_eq!(summary, format!("[OK] Summary:\n{}", all.join(" ")));
        assert!(requests <= most_requests, "{requests}");
    }
    let (failure, requests) = summarize(10).await;
    assert_error(&failure, "context overflow");
    assert!(requests < 30, "{requests}");
}

#[tokio::test]
async fn a_file_past_the_limit_costs_no_request() {
    let client = ScriptedClient::new().text("Its start.");
    let mut scratch = Scratch::new().with("a", "line\n".repeat(500_000));
    scratch.context = scratch.context.client(client.clone());
    assert_error(
        &scratch.on("summarize_file", "a").await,
        "larger than 2 MiB",
    );
    assert!(client.requests().is_empty());
    let start = scratch
        .call(
            "summarize_file",
            json!({ "filepath": "a", "max_chars": 99 }),
        )
        .await;
    assert_ok(&start, "Its start.");
}

#[tokio::test]
async fn lines_can_be_numbered() {
    let arguments = json!({"filepath": "a", "from_line": 2, "line_numbers": true});
    let shown = Scratch::new()
        .with("a", "a\r\nb\rc\n")
        .call("view_file", arguments)
        .await;
    assert_eq!(shown, "2\tb\n3\tc\n");
}
