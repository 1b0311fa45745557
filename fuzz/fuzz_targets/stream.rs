//! The reading of a reply, in all four protocols. The input is the body of a response.
#![no_main]

use std::sync::Mutex;

use fellow::{__read_body, Delta, Reply, Request};
use fellow_fuzz::mutate;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

/// The reply, with the text and the reasoning that were shown on the way.
fn assemble(protocol: &str, pieces: &[&[u8]]) -> Option<(Reply, [String; 2])> {
    let shown = Mutex::new([String::new(), String::new()]);
    let listener = |delta: Delta<'_>| match delta {
        Delta::Text(text) => shown.lock().unwrap()[0] += text,
        Delta::Reasoning(text) => shown.lock().unwrap()[1] += text,
        _ => {}
    };
    let reply = __read_body(protocol, pieces, Request::new(&[]).with_listener(&listener))?;
    Some((reply, shown.into_inner().unwrap()))
}

fuzz_target!(|body: &[u8]| {
    let mut random = fastrand::Rng::with_seed(body.iter().map(|&byte| u64::from(byte)).sum());
    for protocol in ["chat", "responses", "messages", "generate"] {
        let whole = assemble(protocol, &[body]);
        let longest = 1 << random.u8(..8);
        let pieces: Vec<_> = body.chunks(random.usize(1..=longest)).collect();
        assert_eq!(
            assemble(protocol, &pieces),
            whole,
            "it depends on the split"
        );

        let Some((reply, [text, _])) = &whole else {
            continue;
        };
        let said = reply.message().text();
        if !body.contains(&b'\r') {
            let lines: Vec<_> = body.split(|&byte| byte == b'\n').collect();
            let with_crlf = assemble(protocol, &[&lines.join(&b"\r\n"[..])]);
            let (with_crlf, _) = with_crlf.expect("it depends on the ends of lines");
            assert_eq!(with_crlf.message().text(), said);
        }
        if matches!(protocol, "chat" | "generate") {
            assert_eq!(*text, said, "what was shown is not the reply");
        }
        let calls = reply.message().calls().iter();
        let written: usize = calls.map(|call| call.raw_arguments().len()).sum();
        assert!(said.len() + written <= body.len(), "something was repeated");
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate(data, size, max, seed)
});
