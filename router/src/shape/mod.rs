//! What the caller sees of a result. The event keeps the whole.

mod cut;
mod hide;
mod tree;

use reach_policy::Tool;
use reach_schemas::Json;
use reach_schemas::event::{Change, ChangeKind};
use serde::{Deserialize, Serialize};

use cut::Cuts;
use hide::Hidden;
use tree::Node;

/// What the policies and the tool ask of one call's result.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) hide: Vec<String>,
    pub(crate) max_records: Option<usize>,
}

pub(crate) struct Shaped {
    pub(crate) data: Json,
    pub(crate) changes: Vec<Change>,
    pub(crate) warning: Option<String>,
}

impl Shape {
    /// Hides first, so that neither a summary nor a cut can carry a hidden value.
    pub(crate) fn apply(&self, result: &Json, tool: Option<&Tool>, max_bytes: usize) -> Shaped {
        let summariser = tool.filter(|tool| tool.spec().summary.is_some());
        let is_plain = self.hide.is_empty() && self.max_records.is_none() && summariser.is_none();
        if is_plain && result.get().len() <= max_bytes {
            return Shaped { data: result.clone(), changes: Vec::new(), warning: None };
        }
        let mut node = Node::parse(result);
        let hidden = Hidden::new(&self.hide).remove_from(&mut node);
        let change = |kind, field: &str, was| Change { kind, field: field.into(), was };
        let mut changes: Vec<_> =
            hidden.iter().map(|field| change(ChangeKind::Hidden, field, None)).collect();
        if let Some(summary) = summariser.and_then(|tool| tool.summarise(&node.to_json().to_value())) {
            node = Node::parse(&summary.into());
            changes.push(change(ChangeKind::Cut, "summary", None));
        }

        let mut cuts = Cuts::default();
        if let Some(max) = self.max_records {
            cuts.limit_records(&mut node, "", max);
        }
        cuts.limit_bytes(&mut node, "", max_bytes);
        if cuts.notes.is_empty() {
            return Shaped { data: node.to_json(), changes, warning: None };
        }
        for note in &cuts.notes {
            let field = if note.path.is_empty() { "result" } else { &note.path };
            changes.push(change(ChangeKind::Cut, field, Some(note.total.into())));
        }
        let shown = cuts.notes.iter().map(cut::Cut::describe).collect::<Vec<_>>().join("; ");
        let note = ("_shown".to_owned(), Node::text(&shown));
        let node = match node {
            Node::Fields(fields) => Node::Fields(fields.into_iter().chain([note]).collect()),
            Node::List(_) => Node::Fields(vec![("records".into(), node), note]),
            text => text,
        };
        let warning = format!("The result was cut: it shows {shown}. Narrow the request to see the rest.");
        Shaped { data: node.to_json(), changes, warning: Some(warning) }
    }

    /// A value without the hidden fields, and otherwise as it is.
    pub(crate) fn hide_in(&self, value: &Json) -> Json {
        Self { hide: self.hide.clone(), max_records: None }.apply(value, None, usize::MAX).data
    }

    /// An error's text without the hidden fields.
    pub(crate) fn apply_to_error(&self, error: &str) -> String {
        if self.hide.is_empty() { error.into() } else { Hidden::new(&self.hide).remove_from_text(error) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn hiding(fields: &[&str]) -> Shape {
        Shape { hide: fields.iter().map(ToString::to_string).collect(), max_records: None }
    }

    #[test]
    fn a_hidden_field_goes_at_any_depth_and_numbers_stay_exact() {
        let result = r#"{"id":12345678901234567890123,"Phone":"1","list":[{"ph\u006fne":{"a":1},"card":{"last":2}}],
            "last":3,"text":"{\"phone\": \"4\", \"ok\": 1.10}"}"#;
        let shaped = hiding(&["phone", "card.last"]).apply(&Json::parse(result).unwrap(), None, 1000);
        let expected =
            r#"{"id":12345678901234567890123,"list":[{"card":{}}],"last":3,"text":"{\"ok\":1.10}"}"#;
        assert_eq!((shaped.data.get(), shaped.changes.len()), (expected, 2));
    }

    #[test]
    fn plain_text_stops_where_it_names_a_hidden_field() {
        let shown = |result: Value| hiding(&["phone"]).apply(&result.into(), None, 1000).data.to_value();
        assert_eq!(shown(json!("name,Phone\nann,555")), json!("name,[hidden]"));
        assert_eq!(
            shown(json!({"content": [{"type": "text", "text": "ann, phone 555"}]})),
            json!({"content": [{"type": "text", "text": "ann, [hidden]"}]})
        );
        for harmless in [json!("ann is in"), json!({"note": "phone her"})] {
            assert_eq!(shown(harmless.clone()), harmless);
        }
    }

    #[test]
    fn an_error_carries_no_hidden_field() {
        let shape = hiding(&["phone"]);
        assert_eq!(
            shape.apply_to_error(r#"HTTP 409: {"phone":"555","why":"x"}"#),
            r#"HTTP 409: {"why":"x"}"#
        );
        assert_eq!(shape.apply_to_error("HTTP 409: <Phone>555</Phone>"), "HTTP 409: <[hidden]");
        assert_eq!(shape.apply_to_error(r#"{"id":1,"phone":"55"#), r#"{"id":1,"[hidden]"#);
    }

    #[test]
    fn a_cut_result_says_how_much_it_shows() {
        let shape = Shape { hide: Vec::new(), max_records: Some(2) };
        let cut = |result: Value| shape.apply(&result.into(), None, 1000).data.to_value();
        assert_eq!(cut(json!([1, 2, 3])), json!({"records": [1, 2], "_shown": "2 of 3 records"}));
        assert_eq!(
            cut(json!({"page": {"rows": [[1, 2, 3], 2, 3, 4]}})),
            json!({"page": {"rows": [[1, 2, 3], 2]}, "_shown": "2 of 4 records in page.rows"})
        );
        let image = json!({"content": [{"mimeType": "image/png", "data": "A".repeat(5000)}]});
        assert_eq!(cut(image.clone()), image);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![any::<i64>().prop_map(Value::from), "[a退\"\n]{0,900}".prop_map(Value::from)];
        leaf.prop_recursive(3, 40, 6, |inner| {
            let fields = prop::collection::btree_map("[a-c]|phone", inner.clone(), 0..5);
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..8).prop_map(Value::from),
                fields.prop_map(|fields| json!(fields)),
                inner.prop_map(|value| value.to_string().into()),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_result_comes_near_its_limit_or_is_unchanged(result in any_json()) {
            let result = Json::from(result);
            let shaped = hiding(&["absent"]).apply(&result, None, 2000);
            prop_assert!(shaped.data.get().len() < 4000);
            prop_assert_eq!(shaped.warning.is_none(), shaped.data == result);
        }
    }
}
