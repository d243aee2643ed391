//! What an erasure would take, what blocks it, and what it cannot reach.

use reach_ledger::Extent;
use reach_schemas::Code;
use reach_schemas::audit::{ErasureReceipt, Hold, Subject};

use super::RemovalError;
use super::scope::{Scope, is_read};
use super::{holds, is_left, is_own, subject};
use crate::actions::IS_CURRENT;
use crate::audit::sql::Params;

const MENTIONING_TRACES_SHOWN: usize = 20;

impl Scope<'_> {
    pub(super) async fn preview(&self) -> Result<ErasureReceipt, RemovalError> {
        let mut receipt = ErasureReceipt::default();
        self.count_losses(&mut receipt).await?;
        self.count_side_effects(&mut receipt).await?;

        let mut params = self.params.clone();
        let mentions = subject::mentions(self.subject.text(), &mut params);
        let elsewhere =
            format!("{mentions} AND NOT {} AND NOT ({} AND {})", self.events, is_own(), is_read());
        let elsewhere = format!("{elsewhere} AND NOT {}", self.reads);
        receipt.mentions = self.count_with(&params, &elsewhere).await?.0;
        if receipt.mentions > 0 {
            let sql = format!(
                "SELECT DISTINCT trace_id FROM events WHERE {elsewhere} LIMIT {MENTIONING_TRACES_SHOWN}"
            );
            receipt.mentioned_in = self.texts(&params, &sql).await?;
        }

        receipt.out_of_reach = self.out_of_reach().await?;
        if receipt.approvers > 0 {
            receipt.out_of_reach.push(
                "an approver's name in a router's state of other people's calls, and in the name of their key".into(),
            );
        }
        Ok(receipt)
    }

    pub(super) async fn count_losses(&self, receipt: &mut ErasureReceipt) -> Result<(), RemovalError> {
        let Self { events, approvers, .. } = self;
        let mut params = self.params.clone();
        let has_approver = is_left(Extent::Approver);
        // Format 1 has the approver's name in the payload. The search for the key spares most rows the parsing.
        let has_approver_in_payload = format!(
            r#"format = 1 AND position(payload, '"approver"') > 0 AND {} != ''"#,
            params.value_at(&["approval", "approver"])
        );
        let sql = format!(
            "SELECT count(), uniqExact(trace_id), countIf({has_approver} AND NOT {approvers}),
                countIf({has_approver_in_payload}) FROM events WHERE {events}"
        );
        (receipt.events, receipt.traces, receipt.approvers_kept, receipt.approvers_in_payloads) =
            self.fetch(&params, &sql).await?.pop().unwrap_or_default();
        receipt.approvers = self.count(approvers).await?.0;
        receipt.audit_reads = self.count(&self.reads).await?.0;
        Ok(())
    }

    async fn count_side_effects(&self, receipt: &mut ErasureReceipt) -> Result<(), RemovalError> {
        let mut params = self.params.clone();
        let is_anothers =
            self.user().map_or("0".into(), |user| format!("for_user NOT IN ('', {})", params.text(user)));
        let covered =
            |columns| format!("({columns}) GLOBAL IN (SELECT {columns} FROM events WHERE {})", self.events);
        let sql = format!(
            "SELECT countIf({is_anothers}), countIf({IS_CURRENT} AND action_code = '{}') FROM actions FINAL WHERE {} AND {}",
            Code::ApprovalRequired,
            covered("trace_id"),
            covered("log, leaf")
        );
        (receipt.listed_under_others, receipt.waiting) =
            self.fetch(&params, &sql).await?.pop().unwrap_or_default();
        Ok(())
    }

    /// The holds in force now, at any collector, that keep some of what this would erase.
    pub(super) async fn blocking_holds(&self) -> Result<Vec<Hold>, RemovalError> {
        let mut blocking = Vec::new();
        for hold in holds::in_force(self.remover).await? {
            let mut params = self.params.clone();
            let (row, approver) =
                (holds::keeps(&hold, &mut params), holds::keeps_approver(&hold, &mut params));
            let is_kept =
                format!("({} AND {row}) OR ({} AND ({row} OR {approver}))", self.events, self.approvers);
            let names_it = hold.subject.as_ref().is_none_or(|held| held == self.subject);
            if names_it || self.count_with(&params, &is_kept).await?.0 > 0 {
                blocking.push(hold);
            }
        }
        Ok(blocking)
    }

    async fn out_of_reach(&self) -> Result<Vec<String>, RemovalError> {
        let mut places = vec![
            "backups, exports, bundles and reports made earlier".to_owned(),
            "the agents, tools, models and alert receivers that handled the data".into(),
            match self.remover.gateway.get() {
                Some(_) => "the state and spool of routers other than this server's gateway".into(),
                None => "the state and spool of every router; none runs in this server".into(),
            },
        ];
        if let Some(folder) = self.remover.backups.path_if_used().await {
            places.push(format!("the backups in {}; take a new one, and delete those", folder.display()));
        }
        if self.remover.has_external_clickhouse {
            places.push("the text logs, caches and backups of your own ClickHouse".into());
        }
        if !matches!(self.subject, Subject::Trace(_)) {
            let mut params = Params::default();
            let envelope = "concatWithSeparator(' ', trace_id, event_id, action_id, parent_id, agent_id, sender, scene, tool)";
            let names_it = format!("position({envelope}, {}) > 0", params.text(self.subject.text()));
            let (events, _) = self.count_with(&params, &names_it).await?;
            places.extend((events > 0).then(|| {
                format!(
                    "the ids or names of {events} events, which hold this text and are part of the signed log"
                )
            }));
        }
        Ok(places)
    }
}
