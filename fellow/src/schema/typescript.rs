//! Writes a JSON Schema as a TypeScript type. What the type cannot say becomes `any`.

use indexmap::IndexSet;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

const ANY: &str = "any";
const MAX_DEPTH: usize = 24;
/// References are written out in place, so a small schema could stand for a huge type.
const MAX_PARTS: usize = 2_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comments {
    Shown,
    LeftOut,
}

pub(crate) fn type_of(schema: &Value, comments: Comments) -> String {
    let mut writer = TypeWriter {
        root: schema,
        comments,
        within: Vec::new(),
        parts: 0,
    };
    writer.write(schema).text
}

pub(crate) fn comment(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    format!("/** {} */", words.join(" ").replace("*/", "*\\/"))
}

/// The name as it stands before a `:` or a `(` in an object type.
pub(crate) fn property_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // `new(..)` would declare a constructor.
    if is_plain && name != "new" {
        return name.to_owned();
    }
    Value::from(name).to_string()
}

#[derive(PartialEq, Eq, Hash)]
struct Type {
    text: String,
    /// Whether it is a union or an intersection, which needs parentheses within another type.
    is_compound: bool,
}

impl Type {
    fn plain(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            is_compound: false,
        }
    }

    fn enclosed(&self) -> String {
        if self.is_compound {
            return format!("({})", self.text);
        }
        self.text.clone()
    }

    fn union(types: impl IntoIterator<Item = Self>) -> Self {
        let types = IndexSet::<Self>::from_iter(types);
        if types.is_empty() || types.iter().any(|it| it.text == ANY) {
            return Self::plain(ANY);
        }
        let texts: Vec<_> = types.iter().map(|it| it.text.as_str()).collect();
        Self {
            text: texts.join(" | "),
            is_compound: types.len() > 1 || types[0].is_compound,
        }
    }

    fn intersection(mut types: Vec<Self>) -> Self {
        types.retain(|it| it.text != ANY);
        if types.len() < 2 {
            return types.pop().unwrap_or_else(|| Self::plain(ANY));
        }
        let texts: Vec<_> = types.iter().map(Self::enclosed).collect();
        Self {
            text: texts.join(" & "),
            is_compound: true,
        }
    }

    fn literal(value: &Value) -> Self {
        match value {
            Value::Object(_) | Value::Array(_) => Self::plain(ANY),
            _ => Self::plain(value.to_string()),
        }
    }
}

struct TypeWriter<'a> {
    root: &'a Value,
    comments: Comments,
    /// The schemas that are being written, outermost first.
    within: Vec<&'a Value>,
    parts: usize,
}

impl<'a> TypeWriter<'a> {
    fn write(&mut self, schema: &'a Value) -> Type {
        self.parts += 1;
        let is_recursive = self.within.iter().any(|outer| std::ptr::eq(*outer, schema));
        let Some(keywords) = schema.as_object() else {
            return Type::plain(if schema == false { "never" } else { ANY });
        };
        if is_recursive || self.within.len() > MAX_DEPTH || self.parts > MAX_PARTS {
            return Type::plain(ANY);
        }
        self.within.push(schema);
        let mut written = self.combine(keywords);
        self.within.pop();
        if schema["nullable"] == true {
            written = Type::union([written, Type::plain("null")]);
        }
        written
    }

    fn combine(&mut self, keywords: &'a Map<String, Value>) -> Type {
        let list = |keyword: &str| keywords.get(keyword).and_then(Value::as_array);
        if let Some(value) = keywords.get("const") {
            return Type::literal(value);
        }
        if let Some(values) = list("enum") {
            return Type::union(values.iter().map(Type::literal));
        }
        let mut parts = Vec::new();
        if let Some(target) = self.target_of(keywords) {
            parts.push(self.write(target));
        }
        for part in list("allOf").into_iter().flatten() {
            parts.push(self.write(part));
        }
        for choices in [list("anyOf"), list("oneOf")].into_iter().flatten() {
            parts.push(Type::union(choices.iter().map(|it| self.write(it))));
        }
        parts.retain(|part| part.text != ANY);
        if parts.is_empty() || keywords.contains_key("properties") {
            parts.insert(0, self.by_type(keywords));
        }
        Type::intersection(parts)
    }

    fn target_of(&self, keywords: &Map<String, Value>) -> Option<&'a Value> {
        let pointer = keywords.get("$ref")?.as_str()?.strip_prefix('#')?;
        self.root
            .pointer(&percent_decode_str(pointer).decode_utf8().ok()?)
    }

    fn by_type(&mut self, keywords: &'a Map<String, Value>) -> Type {
        let names = match keywords.get("type") {
            Some(Value::String(name)) => vec![name.as_str()],
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            _ if keywords.contains_key("properties") => vec!["object"],
            _ => Vec::new(),
        };
        Type::union(names.into_iter().map(|name| match name {
            "string" | "boolean" | "null" => Type::plain(name),
            "number" | "integer" => Type::plain("number"),
            "array" => self.array(keywords),
            "object" => self.object(keywords),
            _ => Type::plain(ANY),
        }))
    }

    fn array(&mut self, keywords: &'a Map<String, Value>) -> Type {
        let items = keywords.get("prefixItems").or(keywords.get("items"));
        Type::plain(match items {
            Some(Value::Array(items)) => {
                let items: Vec<_> = items.iter().map(|item| self.write(item).text).collect();
                format!("[{}]", items.join(", "))
            }
            Some(item) => format!("{}[]", self.write(item).enclosed()),
            None => format!("{ANY}[]"),
        })
    }

    fn object(&mut self, keywords: &'a Map<String, Value>) -> Type {
        let properties = keywords.get("properties").and_then(Value::as_object);
        let others = keywords.get("additionalProperties");
        if properties.is_none_or(Map::is_empty) {
            return Type::plain(match others {
                Some(Value::Bool(false)) => "{}".to_owned(),
                Some(others) => format!("Record<string, {}>", self.write(others).text),
                None if properties.is_some() => "{}".to_owned(),
                None => format!("Record<string, {ANY}>"),
            });
        }
        let required = keywords.get("required").and_then(Value::as_array);
        let mut fields = Vec::new();
        for (name, field) in properties.into_iter().flatten() {
            let mut text = String::new();
            if let (Some(description), Comments::Shown) =
                (field["description"].as_str(), self.comments)
            {
                text = comment(description) + " ";
            }
            text += &property_name(name);
            if !required.is_some_and(|required| required.iter().any(|it| it == name)) {
                text += "?";
            }
            fields.push(format!("{text}: {}", self.write(field).text));
        }
        Type::plain(format!("{{ {} }}", fields.join("; ")))
    }
}
