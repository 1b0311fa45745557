//! Documents in prompts and in results.

use fellow::{
    Call, Client, Document, Error, ErrorKind, Image, Message, Provider, RefusedInput, Request,
};
use serde_json::json;

use crate::{
    protocol::{Chat, Generate, Messages, PROTOCOLS, Responses},
    server::Server,
    wire::{hello, sent},
};

const DATA: &str = "JVBERi0=";
const URL: &str = "data:application/pdf;base64,JVBERi0=";

fn pdf() -> Document {
    Document::new("application/pdf", "%PDF-")
}

fn in_a_result(document: Document) -> [Message; 3] {
    [
        Message::user("Fetch it."),
        Message::assistant("").with_call(Call::new("a", "look", "{}")),
        Message::result("a", "").with_document(document),
    ]
}

#[tokio::test]
async fn a_pdf_in_a_prompt_has_each_protocols_form_after_it_was_stored() {
    let stored = json!(Message::user("Sum up.").with_document(pdf().with_name("a.pdf")));
    let prompt: [Message; 1] = [serde_json::from_value(stored).unwrap()];
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": DATA});
    for (protocol, place, expected) in [
        (
            Chat,
            "/messages/0/content/1",
            json!({"type": "file", "file": {"filename": "a.pdf", "file_data": URL}}),
        ),
        (
            Responses,
            "/input/0/content/1",
            json!({"type": "input_file", "filename": "a.pdf", "file_data": URL}),
        ),
        (
            Messages,
            "/messages/0/content/1",
            json!({"type": "document", "source": source, "title": "a.pdf", "cache_control": {"type": "ephemeral"}}),
        ),
        (
            Generate,
            "/contents/0/parts/1",
            json!({"inlineData": {"mimeType": "application/pdf", "data": DATA}}),
        ),
    ] {
        assert_eq!(
            protocol.sent(Request::new(&prompt)).await.pointer(place),
            Some(&expected)
        );
    }
}

#[tokio::test]
async fn mistral_takes_a_pdf_by_its_url() {
    let prompt = [Message::user("Sum up.").with_document(pdf())];
    let body = sent(
        |builder| builder.provider(Provider::Mistral),
        Request::new(&prompt),
    )
    .await;
    assert_eq!(body["messages"][0]["content"][1]["document_url"], URL);
}

#[tokio::test]
async fn a_pdf_in_a_result_is_sent_once() {
    for protocol in PROTOCOLS {
        let body = protocol.sent(Request::new(&in_a_result(pdf()))).await;
        assert_eq!(body.to_string().matches(DATA).count(), 1, "{body}");
    }
}

#[tokio::test]
async fn a_document_of_text_reaches_every_model() {
    let messages = in_a_result(Document::new("text/markdown; charset=utf-8", "# Grüße"));
    let request = Request::new(&messages);
    for protocol in [Chat, Responses, Messages] {
        assert_eq!(
            protocol
                .sent(request)
                .await
                .to_string()
                .matches("# Grüße")
                .count(),
            1
        );
    }
    assert!(
        Generate
            .sent(request)
            .await
            .to_string()
            .contains(r#""mimeType":"text/plain""#)
    );
    let body = sent(|builder| builder.provider(Provider::Ollama), request).await;
    assert_eq!(
        body["messages"].as_array().unwrap()[2..],
        [json!({"role": "tool", "tool_call_id": "a", "content": "[Document]\n# Grüße"})]
    );
}

fn assert_refused(error: Error, words: &str) {
    assert_eq!(
        (error.kind(), error.refused_input()),
        (ErrorKind::BadRequest, Some(RefusedInput::Media))
    );
    assert!(error.message().contains(words), "{error:?}");
}

#[tokio::test]
async fn what_a_provider_cannot_take_is_refused_before_it_is_sent() {
    let server = Server::start([hello()]).await;
    let ollama = server.builder().provider(Provider::Ollama).build().unwrap();
    let error = ollama
        .complete(Request::new(&in_a_result(pdf())))
        .await
        .unwrap_err();
    assert_refused(
        error,
        "`ollama` in this protocol cannot take a document of the type `application/pdf`",
    );

    let claude = Messages.client(&server);
    for (prompt, words) in [
        (
            Message::user("").with_document(Document::new("application/zip", "PK")),
            "`application/zip`",
        ),
        (
            Message::user("").with_document(Document::new("text/plain", [0xFF])),
            "text in UTF-8",
        ),
        (
            Message::user("").with_image(Image::new("image/bmp", "BM")),
            "`image/bmp`",
        ),
        (Message::system("").with_document(pdf()), "instructions"),
    ] {
        assert_refused(
            claude.complete(Request::new(&[prompt])).await.unwrap_err(),
            words,
        );
    }
    assert!(server.received().is_empty());
}
