//! Which values name a thing, such as an order or a card.

use reach_schemas::Step;
use reach_schemas::tool_name::ToolName;

use crate::fingerprint::plain_name;
use crate::leaves::field_name;

/// Ids that a caller makes up for the request itself.
const OWN_IDS: &str = "idempotency nonce request correlation client trace call new";

/// Whether a field's name says that it holds the id of something that exists.
pub(crate) fn names_an_id(field: &str) -> bool {
    let is_id = matches!(field, "id" | "ids" | "ID" | "uuid" | "sku" | "iban")
        || ["_id", "_ids", "-id", "Id", "Ids", "ID", "IDs", "_uuid", "_number", "Number"]
            .iter()
            .any(|ending| field.ends_with(ending));
    is_id && !ToolName::new(field).says(OWN_IDS)
}

/// The same for an argument. The `id` of a tool that creates something is the caller's to choose.
pub(super) fn takes_an_id(step: &Step, field: &str) -> bool {
    match field {
        "id" | "uuid" => !ToolName::new(&step.tool).says("add create insert new write"),
        _ => names_an_id(field),
    }
}

/// Whether an argument that came from nowhere is one that a caller makes anew for each call, such as a request's id.
pub(crate) fn is_made_per_call(step: &Step, path: &str, value: &str) -> bool {
    let (field, mut buffer) = (field_name(path), [0; 24]);
    let is_uuid = value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let labels_the_call = matches!(
        plain_name(field, &mut buffer),
        b"clientrequestid"
            | b"correlationid"
            | b"reqid"
            | b"requestid"
            | b"spanid"
            | b"timestamp"
            | b"traceid"
    );
    // An only argument says what to act on, whatever its name.
    step.origins.len() > 1 && (labels_the_call || (is_uuid && !takes_an_id(step, field)))
}

/// Whether a value has the shape of an id, such as `card_00042` or `SO-7731`: a short prefix and a serial number.
pub(super) fn looks_like_an_id(value: &str) -> bool {
    let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-#".contains(&byte));
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    is_one_word && digits >= 3 && !value.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}
