//! Writes the list of messages in one of OpenAI's protocols.

use fellow_openai::chat::SentContent;
use serde_json::{Value, json};

use super::{api::Api, chat, encode::Dialect, habits::Documents, responses};
use crate::{
    error::Error,
    message::{Document, Message, Part, Role},
    providers::wire::{
        CONTINUE, NO_OUTPUT, NO_REPLY, PDF, cannot_take, media_type_of, push_item, push_json,
        push_string,
    },
};

/// Who spoke last, for a server that demands that roles alternate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Speaker {
    /// The host, in the instructions.
    Host,
    Nobody,
    User,
    Model,
}

/// The list of messages, while a round is added to it.
pub(super) struct List<'a> {
    dialect: &'a Dialect,
    origin: &'a str,
    body: &'a mut Vec<u8>,
    last: Speaker,
}

impl<'a> List<'a> {
    pub(super) fn new(
        dialect: &'a Dialect,
        origin: &'a str,
        body: &'a mut Vec<u8>,
        last: Speaker,
    ) -> Self {
        Self {
            dialect,
            origin,
            body,
            last,
        }
    }

    pub(super) fn add<'m>(
        &mut self,
        messages: impl IntoIterator<Item = &'m Message>,
    ) -> Result<(), Error> {
        let alternates = self.dialect.habits.alternates_roles;
        // Nothing may come between the results of one turn, so their media wait until after them.
        let mut waiting_media = Vec::new();
        for message in messages {
            let message = &self.with_documents_as_text(message)?;
            let mut role = message.role();
            if role != Role::Tool {
                self.add_media(&mut waiting_media);
            }
            if alternates && role == Role::System && self.last != Speaker::Host {
                role = Role::User;
            }
            match role {
                Role::Assistant if alternates && message.is_blank() => continue,
                Role::Assistant => self.make_way_for(Speaker::Model),
                Role::User => self.make_way_for(Speaker::User),
                Role::Tool => self.last = Speaker::User,
                Role::System => {}
            }
            self.push(message, role);
            if message.has_media() && !self.carries_media(role) {
                waiting_media.push(self.media_of(message));
            }
        }
        self.add_media(&mut waiting_media);
        Ok(())
    }

    /// Lets the other side say something first, if the server would not let `next` speak now.
    pub(super) fn make_way_for(&mut self, next: Speaker) {
        let last = std::mem::replace(&mut self.last, next);
        if !self.dialect.habits.alternates_roles {
            return;
        }
        let stand_in = match (last, next) {
            (Speaker::User, Speaker::User) => Message::assistant(NO_REPLY),
            (Speaker::Nobody | Speaker::Model, Speaker::Model) => Message::user(CONTINUE),
            _ => return,
        };
        self.push(&stand_in, stand_in.role());
    }

    fn add_media(&mut self, waiting: &mut Vec<Message>) {
        for message in waiting.drain(..) {
            self.make_way_for(Speaker::User);
            self.push(&message, Role::User);
        }
    }

    fn push(&mut self, message: &Message, role: Role) {
        let dialect = self.dialect;
        let opaque = message.opaque(self.origin).unwrap_or(&Value::Null);
        let opening = match (role, dialect.api) {
            (Role::Assistant, Api::Chat) => {
                return chat::push_reply(self.body, message, opaque, dialect);
            }
            (Role::Assistant, Api::Responses) => {
                return responses::push_reply(self.body, message, opaque, dialect);
            }
            (Role::Tool, _) => return self.push_result(message),
            (Role::System, _) => r#"{"role":"system","content":"#,
            (Role::User, _) => r#"{"role":"user","content":"#,
        };
        push_item(self.body, opening.as_bytes());
        let content = self.content(message, role);
        push_content(self.body, &content);
        if dialect.api == Api::Responses && dialect.habits.wants_typed_messages {
            self.body.extend_from_slice(br#","type":"message""#);
        }
        self.body.push(b'}');
    }

    fn push_result(&mut self, result: &Message) {
        let habits = &self.dialect.habits;
        let (before_id, before_content) = match self.dialect.api {
            Api::Chat => (r#"{"role":"tool","tool_call_id":"#, r#","content":"#),
            Api::Responses => (
                r#"{"type":"function_call_output","call_id":"#,
                r#","output":"#,
            ),
        };
        let content = if !habits.takes_empty_results && result.is_blank() {
            SentContent::Text(NO_OUTPUT.into())
        } else {
            self.content(result, Role::Tool)
        };
        push_item(self.body, before_id.as_bytes());
        push_string(
            self.body,
            &habits.ids.adapt(result.call_id().unwrap_or_default()),
        );
        self.body.extend_from_slice(before_content.as_bytes());
        push_content(self.body, &content);
        self.body.push(b'}');
    }

    fn carries_media(&self, role: Role) -> bool {
        match self.dialect.api {
            Api::Chat => role == Role::User,
            Api::Responses => role != Role::Assistant,
        }
    }

    /// A user's message that shows the images and documents which `message` cannot hold.
    fn media_of(&self, message: &Message) -> Message {
        let what = if has_documents(message) {
            "Files"
        } else {
            "Images"
        };
        let caption = match message.call_id() {
            Some(id) => format!(
                "{what} from the result of call {}:",
                self.dialect.habits.ids.adapt(id)
            ),
            None => format!("{what} from the previous message:"),
        };
        let media = message
            .parts()
            .iter()
            .filter(|part| !matches!(part, Part::Text(_)));
        let parts = std::iter::once(Part::Text(caption)).chain(media.cloned());
        Message::user("").with_parts(parts.collect())
    }

    /// Chat takes no file but a PDF, so a document of text goes as text.
    fn with_documents_as_text(&self, message: &Message) -> Result<Message, Error> {
        if !has_documents(message) {
            return Ok(message.clone());
        }
        let mut parts = message.parts().to_vec();
        for part in &mut parts {
            let Part::Document(document) = part else {
                continue;
            };
            match (document.text(), document.name()) {
                (Some(text), Some(name)) => {
                    *part = Part::Text(format!("[Document {name}]\n{text}"))
                }
                (Some(text), None) => *part = Part::Text(format!("[Document]\n{text}")),
                (None, _) if self.dialect.habits.documents == Documents::NotAtAll => {
                    return Err(cannot_take(
                        &format!("`{}` in this protocol", self.dialect.provider),
                        &format!("a document of the type `{}`", document.media_type()),
                        "send its text, or use another provider",
                    ));
                }
                (None, _) => {}
            }
        }
        Ok(message.clone().with_parts(parts))
    }

    fn content<'m>(&self, message: &'m Message, role: Role) -> SentContent<'m> {
        if !message.has_media() {
            return SentContent::Text(message.text());
        }
        if self.carries_media(role) {
            return SentContent::Parts(
                message.parts().iter().map(|part| self.part(part)).collect(),
            );
        }
        SentContent::Text(match message.text() {
            text if !text.is_empty() => text,
            _ if has_documents(message) => "The files follow.".into(),
            _ => "The images follow.".into(),
        })
    }

    fn part(&self, part: &Part) -> Value {
        match (self.dialect.api, part) {
            (Api::Chat, Part::Text(text)) => json!({"type": "text", "text": text}),
            (Api::Responses, Part::Text(text)) => json!({"type": "input_text", "text": text}),
            (Api::Chat, Part::Image(image)) => {
                json!({"type": "image_url", "image_url": {"url": image.url()}})
            }
            (Api::Responses, Part::Image(image)) => {
                json!({"type": "input_image", "image_url": image.url(), "detail": "auto"})
            }
            (_, Part::Document(document)) => self.file(document),
        }
    }

    fn file(&self, document: &Document) -> Value {
        // OpenAI demands a name, and goes by its ending.
        let is_pdf = media_type_of(document.media_type()) == PDF;
        let name = document
            .name()
            .unwrap_or(if is_pdf { "document.pdf" } else { "document" });
        let url = format!(
            "data:{};base64,{}",
            document.media_type(),
            document.base64()
        );
        match self.dialect.api {
            Api::Chat if self.dialect.habits.documents == Documents::ByUrl => {
                json!({"type": "document_url", "document_url": url, "document_name": name})
            }
            Api::Chat => json!({"type": "file", "file": {"filename": name, "file_data": url}}),
            Api::Responses => json!({"type": "input_file", "filename": name, "file_data": url}),
        }
    }
}

fn push_content(body: &mut Vec<u8>, content: &SentContent<'_>) {
    match content {
        SentContent::Text(text) => push_string(body, text),
        SentContent::Parts(parts) => push_json(body, parts),
    }
}

fn has_documents(message: &Message) -> bool {
    message.documents().next().is_some()
}
