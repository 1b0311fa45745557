//! Shows where two JSON values first differ.

use serde_json::Value;

use crate::text::excerpt;

const LEAD: usize = 40;
const SHOWN: usize = 160;

pub(super) fn first_difference(recorded: &Value, now: &Value) -> String {
    let mut path = String::new();
    let mut sides = (Some(recorded), Some(now));
    while let (Some(recorded), Some(now)) = sides
        && let Some((step, inner)) = differing_part(recorded, now)
    {
        path += &step;
        sides = inner;
    }
    let show = |side: Option<&Value>| side.map_or("(nothing)".to_owned(), Value::to_string);
    let recorded = show(sides.0);
    let now = show(sides.1);
    let same = recorded
        .bytes()
        .zip(now.bytes())
        .take_while(|(a, b)| a == b)
        .count();
    let start = recorded.floor_char_boundary(same.saturating_sub(LEAD));
    let dots = if start > 0 { "..." } else { "" };
    let path = path.trim_start_matches('.');
    format!(
        "at {path}:\n- {dots}{}\n+ {dots}{}",
        excerpt(&recorded[start..], SHOWN),
        excerpt(&now[start..], SHOWN)
    )
}

type Sides<'a> = (Option<&'a Value>, Option<&'a Value>);

fn differing_part<'a>(recorded: &'a Value, now: &'a Value) -> Option<(String, Sides<'a>)> {
    match (recorded, now) {
        (Value::Array(a), Value::Array(b)) => {
            let index = (0..a.len().max(b.len())).find(|&index| a.get(index) != b.get(index))?;
            Some((format!("[{index}]"), (a.get(index), b.get(index))))
        }
        (Value::Object(a), Value::Object(b)) => {
            let name = a
                .keys()
                .chain(b.keys())
                .find(|name| a.get(*name) != b.get(*name))?;
            Some((format!(".{name}"), (a.get(name), b.get(name))))
        }
        _ => None,
    }
}
