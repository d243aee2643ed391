//! Which values name a thing, such as an order or a card.

use reach_schemas::tool_name::ToolName;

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

/// Whether a value has the shape of an id, such as `card_00042` or `SO-7731`: a short prefix and a serial number.
pub(super) fn looks_like_an_id(value: &str) -> bool {
    let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-#".contains(&byte));
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    is_one_word && digits >= 3 && !value.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}
