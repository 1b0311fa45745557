//! Writes a text as a JSON string, in the same bytes as serde_json does, but faster.
//!
//! The crates that do this quickly read past the end of the text, or turn on unstable features.

/// So many bytes fit in a vector register of any processor that has one.
const BLOCK: usize = 16;

pub(crate) fn push_string(bytes: &mut Vec<u8>, text: &str) {
    bytes.push(b'"');
    let mut rest = text.as_bytes();
    while let Some(block) = rest.first_chunk::<BLOCK>() {
        // To copy a whole block and take some back is quicker than to copy a part of it.
        bytes.extend_from_slice(block);
        let Some(place) = first_to_escape(block) else {
            rest = &rest[BLOCK..];
            continue;
        };
        bytes.truncate(bytes.len() - BLOCK + place);
        push_escaped(bytes, block[place]);
        rest = &rest[place + 1..];
    }
    for &byte in rest {
        if needs_escaping(byte) {
            push_escaped(bytes, byte);
        } else {
            bytes.push(byte);
        }
    }
    bytes.push(b'"');
}

/// It has no branch for each byte, so that the compiler can test them all at once.
fn first_to_escape(block: &[u8; BLOCK]) -> Option<usize> {
    let flags = u128::from_le_bytes(block.map(|byte| u8::from(needs_escaping(byte))));
    if flags == 0 {
        return None;
    }
    Some(flags.trailing_zeros() as usize / 8)
}

fn needs_escaping(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

fn push_escaped(bytes: &mut Vec<u8>, byte: u8) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => return bytes.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
    };
    bytes.extend_from_slice(&[b'\\', letter]);
}
