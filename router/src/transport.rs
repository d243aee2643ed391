//! What a server needs of the router beyond making calls. `reach-gateway` uses nothing else.

use std::borrow::Cow;

use reach_connectors::Credentials;
use reach_schemas::{Action, Code, Outcome};
use tokio_util::sync::CancellationToken;

use crate::caller::{CallOptions, Caller};
use crate::pipeline::{self, Ending};
use crate::router::Router;
use crate::settings::Settings;

impl Router {
    /// Ends a call that its transport has found fault with, and records it like any other.
    pub async fn refuse(
        &self,
        caller: &Caller,
        action: Action,
        options: CallOptions,
        code: Code,
        message: &str,
    ) -> Outcome {
        pipeline::start(&self.core, caller, action, options, Some(Ending::refused(code, message))).await
    }

    /// The settings that it was started with.
    pub fn settings(&self) -> &Settings {
        &self.core.settings
    }

    /// The credentials that are in force.
    pub fn credentials(&self) -> Credentials {
        self.core.registry.load().credentials.clone()
    }

    /// Masks the secrets in a text, as in an event.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.core.registry.load().redactor.text(text)
    }

    /// Gives the router a way to tell whether a [key](CallOptions::key_id) still works, which it asks before it runs
    /// an approved call. Only the first such function counts.
    pub fn check_keys_with(&self, is_valid: impl Fn(&str) -> bool + Send + Sync + 'static) {
        self.core.key_check.get_or_init(|| Box::new(is_valid));
    }

    /// Has `forget` called at each [erasure](Self::erase), for a server that keeps outcomes of its own.
    pub fn on_erasure(&self, forget: impl Fn() + Send + Sync + 'static) {
        self.core.on_erasure.lock().push(Box::new(forget));
    }

    /// Cancelled when the router shuts down.
    pub fn stopping(&self) -> CancellationToken {
        self.core.stop.child_token()
    }

    /// Cancelled by [`close_streams`](Self::close_streams), or when the router shuts down.
    pub fn closing_streams(&self) -> CancellationToken {
        self.core.closing.child_token()
    }

    /// Ends the streams on which clients wait for news, which would hold up an HTTP server's graceful shutdown.
    pub fn close_streams(&self) {
        self.core.closing.cancel();
    }
}
