//! Passes a server's progress on to the call that it is about.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use rmcp::{
    RoleClient,
    model::{
        CallToolRequestParams, ClientRequest, GetMeta, JsonRpcMessage, NumberOrString,
        ProgressToken, ServerNotification,
    },
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::Transport,
};
use uuid::Uuid;

use crate::{Context, sync::lock};

/// The calls that are under way, by their progress token.
#[derive(Clone, Default)]
pub(super) struct Listeners(Arc<Mutex<HashMap<ProgressToken, Context>>>);

/// The call hears of its progress for as long as this lives.
pub(super) struct Listening {
    listeners: Listeners,
    token: ProgressToken,
}

impl Listeners {
    pub(super) fn listen(
        &self,
        request: &mut CallToolRequestParams,
        context: &Context,
    ) -> Listening {
        let token = ProgressToken(NumberOrString::String(Uuid::new_v4().to_string().into()));
        let meta = request.meta.get_or_insert_default();
        meta.set_progress_token(token.clone());
        lock(&self.0).insert(token.clone(), context.clone());
        let listeners = self.clone();
        Listening { listeners, token }
    }

    pub(super) fn watch<T>(&self, transport: T) -> Watched<T> {
        let listeners = self.clone();
        Watched {
            transport,
            listeners,
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let context = lock(&self.listeners.0).remove(&self.token);
        drop(context);
    }
}

/// rmcp hands each notification to a task of its own, in no order, and so perhaps after the result.
/// This reports them as they are read.
pub(super) struct Watched<T> {
    transport: T,
    listeners: Listeners,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        // rmcp has put a token of its own beside ours, and tells no caller which.
        if let JsonRpcMessage::Request(sent) = &mut message
            && let ClientRequest::CallToolRequest(call) = &mut sent.request
            && let Some(token) = call
                .params
                .meta
                .take()
                .and_then(|ours| ours.get_progress_token())
        {
            sent.request.get_meta_mut().set_progress_token(token);
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(received) = &message
            && let ServerNotification::ProgressNotification(notification) = &received.notification
        {
            let progress = &notification.params;
            let context = lock(&self.listeners.0)
                .get(&progress.progress_token)
                .cloned();
            if let Some(context) = context {
                let text = progress.message.clone().unwrap_or_default();
                context.progress(progress.progress, progress.total, text);
            }
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
