//! The assembly of a reply, in both protocols. The input is the body of a response.
#![no_main]

use std::sync::Mutex;

use fellow_fuzz::mutate;
use fellow_openai::{Delta, Protocol, Reply, assemble_pieces};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

/// The reply, with the text and the reasoning that were shown on the way.
fn assemble(protocol: Protocol, pieces: &[&[u8]]) -> Option<(Reply, [String; 2])> {
    let shown = Mutex::new([String::new(), String::new()]);
    let reply = assemble_pieces(protocol, pieces, &|delta| match delta {
        Delta::Text(text) => shown.lock().unwrap()[0] += text,
        Delta::Reasoning(text) => shown.lock().unwrap()[1] += text,
    });
    Some((reply.ok()?, shown.into_inner().unwrap()))
}

fuzz_target!(|body: &[u8]| {
    let mut random = fastrand::Rng::with_seed(body.iter().map(|&byte| u64::from(byte)).sum());
    for protocol in [Protocol::Chat, Protocol::Responses] {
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
        if !body.contains(&b'\r') {
            let lines: Vec<_> = body.split(|&byte| byte == b'\n').collect();
            let with_crlf = assemble(protocol, &[&lines.join(&b"\r\n"[..])]);
            assert_eq!(
                with_crlf.map(|(reply, _)| reply.text).as_ref(),
                Some(&reply.text)
            );
        }
        if protocol == Protocol::Chat {
            assert_eq!(text, &reply.text, "what was shown is not the reply");
        }
        let calls = reply
            .calls
            .iter()
            .map(|call| call.name.len() + call.arguments.len());
        assert!(
            reply.text.len() + calls.sum::<usize>() <= body.len(),
            "something was repeated"
        );
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate(data, size, max, seed)
});
