//! Stream assembly on garbled input.

use fellow_openai::{Protocol, assemble_pieces};

const CHAT: &str = r#"data: {"choices":[{"delta":{"content":"Grüß","reasoning_details":[{"text":"a"}]}}]}

: comment

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}}]}}]}

data: [DONE]

"#;

const RESPONSES: &str = r#"event: response.output_text.delta
data: {"type":"response.output_text.delta","delta":"Grüß"}

data: {"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"f"}}

data: {"type":"response.completed","response":{"usage":{"input_tokens":1}}}

"#;

#[test]
fn the_outcome_does_not_depend_on_where_the_bytes_are_split() {
    let mut random = fastrand::Rng::with_seed(7);
    for (protocol, sound) in [(Protocol::Chat, CHAT), (Protocol::Responses, RESPONSES)] {
        let assemble = |pieces: &[&[u8]]| assemble_pieces(protocol, pieces, &|_| {}).ok();
        assert_eq!(assemble(&[sound.as_bytes()]).unwrap().text, "Grüß");
        for _ in 0..2000 {
            let mut bytes = sound.as_bytes().to_vec();
            bytes[random.usize(..sound.len())] = bytes[random.usize(..sound.len())];
            let pieces: Vec<_> = bytes.chunks(random.usize(1..40)).collect();
            assert_eq!(
                assemble(&pieces),
                assemble(&[&bytes]),
                "{}",
                bytes.escape_ascii()
            );
        }
    }
}
