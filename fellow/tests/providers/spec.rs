//! The providers' schemas of requests. They are in the folder that `FELLOW_SHARED` names, by
//! default `shared` beside the checkout, with the recorded traffic.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::protocol::{PROTOCOLS, Protocol};

/// The fewest requests that the other tests make in each protocol.
const KNOWN_REQUESTS: usize = 100;
/// These send Mistral's own kinds of part, a field of Gemini's that is newer than the schema, or
/// stored data that they have damaged on purpose.
const BEYOND_THE_SCHEMA: [&str; 4] = [
    "Chat documents::mistral_takes_a_pdf_by_its_url",
    "Chat reasoning::thinking_parts_go_back_as_parts",
    "Generate state::gemini_goes_on_from_its_token",
    "Responses reasoning::damaged_opaque_data_loses_neither_text_nor_calls",
];

fn folder(name: &str) -> PathBuf {
    let beside_checkout = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let shared = env::var_os("FELLOW_SHARED").map_or_else(beside_checkout, PathBuf::from);
    assert!(
        shared.join(name).is_dir(),
        "{shared:?} has no `{name}`: set FELLOW_SHARED"
    );
    shared.join(name)
}

/// Every line of the `.jsonl` files in a folder of recordings.
pub(crate) fn recordings<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let files = fs::read_dir(folder(name)).unwrap();
    let paths: BTreeSet<_> = files.map(|entry| entry.unwrap().path()).collect();
    let mut all = Vec::new();
    for path in paths
        .iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"))
    {
        let lines = fs::read_to_string(path).unwrap();
        all.extend(
            lines
                .lines()
                .map(|line| serde_json::from_str(line).unwrap()),
        );
    }
    all
}

pub(crate) struct Spec(boon::Schemas, boon::SchemaIndex);

impl Spec {
    pub(crate) fn of(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Chat => Self::named("wire", "CreateChatCompletionRequest"),
            Protocol::Responses => Self::named("wire", "CreateResponse"),
            Protocol::Messages => Self::named("wire-native", "anthropic"),
            Protocol::Generate => Self::named("wire-native", "gemini"),
        }
    }

    pub(crate) fn named(recordings: &str, name: &str) -> Self {
        let text =
            fs::read_to_string(folder(recordings).join(format!("spec/{name}.json"))).unwrap();
        let mut compiler = boon::Compiler::new();
        compiler
            .add_resource("urn:spec", serde_json::from_str(&text).unwrap())
            .unwrap();
        let mut schemas = boon::Schemas::new();
        let root = compiler.compile("urn:spec", &mut schemas).unwrap();
        let nonsense = json!({"model": "m", "messages": [{}], "input": 7});
        assert!(schemas.validate(&nonsense, root).is_err());
        Self(schemas, root)
    }

    pub(crate) fn allows(&self, body: &Value) -> bool {
        self.0.validate(body, self.1).is_ok()
    }

    pub(crate) fn check(&self, body: &Value, what: &str) {
        if let Err(error) = self.0.validate(body, self.1) {
            panic!("{what}: {body}\n{error:#}");
        }
    }
}

#[test]
#[ignore = "needs the schemas and the other tests' requests; .ci/suites/providers runs it"]
fn every_request_of_the_other_tests_passes_its_schema() {
    let log = fs::read_to_string(env::var("FELLOW_LOGGED_REQUESTS").unwrap()).unwrap();
    let specs = PROTOCOLS.map(Spec::of);
    let mut counts = [0; 4];
    let mut beyond = BTreeSet::new();
    for line in log.lines() {
        let mut request: Value = serde_json::from_str(line).unwrap();
        let body = &mut request["body"];
        // Vertex AI has the model in the path, and the version in its place.
        if body
            .as_object_mut()
            .unwrap()
            .remove("anthropic_version")
            .is_some()
        {
            body["model"] = "claude".into();
        }
        let target = request["target"].as_str().unwrap();
        let protocol = if request["body"].get("contents").is_some() {
            Protocol::Generate
        } else if request["body"].get("input").is_some() {
            Protocol::Responses
        } else if target.contains("/messages") || target.contains("Predict") {
            Protocol::Messages
        } else {
            Protocol::Chat
        };
        counts[protocol as usize] += 1;
        if !specs[protocol as usize].allows(&request["body"]) {
            beyond.insert(format!(
                "{protocol:?} {}",
                request["test"].as_str().unwrap()
            ));
        }
    }
    assert!(
        counts.iter().all(|count| *count >= KNOWN_REQUESTS),
        "{counts:?}"
    );
    assert_eq!(Vec::from_iter(beyond), BEYOND_THE_SCHEMA);
}
