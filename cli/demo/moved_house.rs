//! Two runs of one task in which no call fails: a customer has moved, and wants a replacement. One sends it to the
//! old address. The host records what was said, and a nightly evaluation gives each run its verdict.

use reach_client::Client;
use reach_schemas::event::Tokens;
use reach_schemas::message::{Message, RequestedCall, Speaker};
use reach_schemas::verdict::NewVerdict;
use reach_schemas::{Encoded, Event, EventKind, Json, Timestamp};
use serde_json::{Value, json};

use super::agents::Run;

const REQUEST: &str = "My kettle from order SO-7812 arrived broken. I have moved to 7 New Quay, so please update my \
    address and send a new one. I am customer C-4410.";
/// Roughly, for English.
const BYTES_PER_TOKEN: u64 = 4;

/// The keys of the three programs that take part.
pub(super) struct Keys<'a> {
    pub(super) agent: &'a Client,
    pub(super) host: &'a Client,
    pub(super) evaluation: &'a Client,
}

/// Plays both runs, and returns the id of the one that failed.
pub(super) async fn play(keys: &Keys<'_>) -> anyhow::Result<String> {
    replace_kettle(keys, "1.4", true).await?;
    replace_kettle(keys, "1.5", false).await
}

async fn replace_kettle(
    keys: &Keys<'_>,
    version: &'static str,
    minds_the_move: bool,
) -> anyhow::Result<String> {
    let run = Run::new(keys.agent, "order_replacement", "u_733");
    let unread = vec![Message { content: REQUEST.into(), ..Message::default() }];
    let mut chat = Chat { run, host: keys.host, version, unread, bytes_so_far: REQUEST.len() as u64 };
    let customer =
        chat.call("I'll look up your account.", "customer.get", json!({"customer_id": "C-4410"})).await?;
    chat.call("", "order.get", json!({"order_id": "SO-7812"})).await?;
    let moved = json!({"customer_id": "C-4410", "address": "7 New Quay"});
    let updated = chat.call("First, your new address.", "customer.update_address", moved).await?;
    let address = if minds_the_move { &updated["address"] } else { &customer["address"] };
    chat.call("", "shipping.replace", json!({"order_id": "SO-7812", "address": address})).await?;
    chat.say("Your address is updated, and a new kettle is on its way to 7 New Quay.", None).await?;

    let verdict = NewVerdict {
        trace_id: chat.run.trace_id.clone(),
        passed: Some(minds_the_move),
        note: (!minds_the_move).then(|| "The kettle never came.".into()),
        task: Some("replace-after-a-move".into()),
        score: None,
    };
    keys.evaluation.give_verdict(&verdict).await?;
    Ok(chat.run.trace_id)
}

struct Chat<'a> {
    run: Run<'a>,
    host: &'a Client,
    version: &'static str,
    /// What the model has yet to read.
    unread: Vec<Message>,
    bytes_so_far: u64,
}

impl Chat<'_> {
    async fn call(&mut self, words: &str, tool: &str, args: Value) -> anyhow::Result<Value> {
        self.say(words, Some(RequestedCall { id: None, tool: tool.into(), args: Some(args.clone().into()) }))
            .await?;
        let result = self.run.read(words, tool, args).await?;
        self.bytes_so_far += result.to_string().len() as u64;
        Ok(result)
    }

    /// Records a turn of the model.
    async fn say(&mut self, words: &str, call: Option<RequestedCall>) -> anyhow::Result<()> {
        let reply = Message {
            role: Speaker::Assistant,
            content: words.into(),
            calls: Vec::from_iter(call),
            ..Message::default()
        };
        let (reply, heard) = (Json::of(&reply), std::mem::take(&mut self.unread));
        let (input, output) =
            (self.bytes_so_far / BYTES_PER_TOKEN, reply.get().len() as u64 / BYTES_PER_TOKEN);
        self.bytes_so_far += reply.get().len() as u64;
        let turn = Event {
            kind: EventKind::Model,
            time: Some(Timestamp::now()),
            agent_id: Some("support-bot".into()),
            user_id: Some(self.run.user.into()),
            input_snapshot: (!heard.is_empty()).then(|| Json::of(&heard)),
            output_snapshot: Some(reply),
            tokens: Some(Encoded::new(&Tokens { input, output, total: input + output, ..Tokens::default() })),
            extra: [("version".into(), Json::of(self.version))].into(),
            ..Event::new(&self.run.trace_id, "scripted")
        };
        self.host.send_events(serde_json::to_vec(&turn)?.into()).await?;
        Ok(())
    }
}
