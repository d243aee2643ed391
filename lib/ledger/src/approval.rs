//! Takes a router's approval apart, so that the approver's name is sealed apart from the customer's data, and
//! puts it together again.

use std::collections::BTreeMap;

use reach_schemas::approval::{Approval, ApprovalState};
use reach_schemas::limits::MAX_NAME_BYTES;
use reach_schemas::text::cut;
use reach_schemas::{Encoded, Json};

const APPROVER: &str = "approver";

type Fields = BTreeMap<String, Json>;

/// What a leaf keeps of an approval outside its payload.
#[derive(Default)]
pub(crate) struct Kept {
    pub(crate) state: Option<ApprovalState>,
    pub(crate) extended_from: String,
    pub(crate) approver: String,
}

/// Takes the approver's name out of `approval`. One of an unknown shape is left whole.
pub(crate) fn take_apart(approval: &mut Encoded<Approval>) -> Kept {
    let (Some(known), Ok(mut fields)) = (approval.decode(), approval.json.decode::<Fields>()) else {
        return Kept::default();
    };
    if fields.remove(APPROVER).is_some() {
        approval.json = Json::of(&fields);
    }
    let name = |name: Option<String>| name.map(|name| cut(&name, MAX_NAME_BYTES).unwrap_or(name));
    Kept {
        state: Some(known.state),
        extended_from: name(known.extended_from).unwrap_or_default(),
        approver: name(known.approver).unwrap_or_default(),
    }
}

/// The approval, from the payload's share of it if that is still there.
pub(crate) fn put_together(kept: Kept, in_payload: Option<Encoded<Approval>>) -> Option<Encoded<Approval>> {
    let Some(state) = kept.state else { return in_payload };
    let some = |text: String| Some(text).filter(|text| !text.is_empty());
    let (approver, extended_from) = (some(kept.approver), some(kept.extended_from));
    match in_payload.and_then(|approval| approval.json.decode::<Fields>().ok()) {
        Some(mut fields) => {
            fields.extend(approver.map(|name| (APPROVER.into(), Json::of(&name))));
            Some(Json::of(&fields).into())
        }
        None => Some(Encoded::new(&Approval { state, approver, extended_from, ..Approval::default() })),
    }
}
