use reach_policy::{Import, ImportOptions, Rules, Source};
use reach_schemas::Risk;
use serde_json::json;

use crate::object;

const SHOP: &str = include_str!("shop.openapi.yaml");

fn import(text: &str, only: &[&str]) -> Result<Import, String> {
    let only = only.iter().map(|name| (*name).into()).collect();
    let options = ImportOptions { only, namespace: Some("shop".into()), base_url: None };
    Import::read(&Source::new("api", text), &options).map_err(|error| error.to_string())
}

#[test]
fn openapi_operations_become_tools_that_load() {
    let all = import(SHOP, &[]).unwrap();
    assert_eq!(all.skipped.iter().map(|skipped| &skipped.tool).collect::<Vec<_>>(), ["shop.upload"]);
    let catalogue = Rules::from_yaml(&all.add_to("").unwrap(), "").unwrap().catalogue;
    let risks: Vec<_> = catalogue.tools().map(|tool| (tool.name(), tool.risk())).collect();
    let expected = [
        ("shop.delete_orders_id", Risk::Dangerous),
        ("shop.get_order", Risk::Read),
        ("shop.replace_order", Risk::Write),
    ];
    assert_eq!(risks, expected);
    assert_eq!(
        catalogue.get("shop.get_order").unwrap().spec().returns.as_ref().unwrap().example,
        Some(json!({"id": "SO-7", "total": 120}))
    );

    let replace = catalogue.get("shop.replace_order").unwrap();
    assert_eq!(replace.spec().endpoint.as_deref(), Some("https://eu.shop.example/v1/orders/{path_id}"));
    assert_eq!((&*replace.spec().query[0], &*replace.spec().headers["X-Tenant"]), ("dryRun", "{x_tenant}"));
    assert_eq!(replace.argument_names(), ["id", "total", "note", "parent", "dryRun", "x_tenant", "path_id"]);
    let with_total = |total| {
        replace.validate(&object(json!({"path_id": "1", "x_tenant": "t", "total": total, "note": null})))
    };
    assert!(with_total(1).is_ok() && with_total(0).is_err());
}

#[test]
fn only_the_chosen_tools_are_added_and_the_file_keeps_its_own() {
    let chosen = import(SHOP, &["getOrder", "DELETE /orders/{id}"]).unwrap();
    let file = "# Ours.\ntools:\n- name: old\n\n# Services.\nconnectors: {}\n";
    let extended = chosen.add_to(file).unwrap();
    assert!(
        extended.starts_with("# Ours.\ntools:\n- name: old\n- name: get_order")
            && extended.ends_with("# Services.\nconnectors: {}\n")
    );
    assert_eq!(Rules::from_yaml(&extended, "").unwrap().catalogue.tools().count(), 3);
    assert!(chosen.add_to(&extended).unwrap_err().message.contains("already has"));
    assert!(import(SHOP, &["getOrdr"]).unwrap_err().contains("did you mean `shop.get_order`?"));
}

#[test]
fn tool_lists_keep_their_schemas_and_are_not_believed_about_risk() {
    let schema =
        json!({"type": "object", "properties": {"q": {"enum": ["no", "007", "1e3", "~", " a\n\tb\n\n"]}}});
    for list in [
        json!([{"type": "function", "function": {"name": "find", "parameters": schema}}]),
        json!([{"name": "find", "input_schema": schema}]),
        json!({"result": {"tools": [{"name": "find", "inputSchema": schema, "annotations": {"readOnlyHint": true}}]}}),
    ] {
        let yaml = import(&list.to_string(), &[]).unwrap().add_to("").unwrap();
        let catalogue = Rules::from_yaml(&yaml, "").unwrap().catalogue;
        let tool = catalogue.get("shop.find").unwrap();
        assert_eq!((tool.schema(), tool.risk()), (&schema, Risk::Write));
    }
    let broken = import(r#"[{"name": "a", "inputSchema": {"required": true}}, {}]"#, &[]).unwrap();
    assert!(
        broken.skipped[0].problem.contains("#/required") && broken.skipped[1].problem.contains("no name")
    );
    assert!(import("{\n\"a\": 1,\n}", &[]).unwrap_err().starts_with("api:3:"));
}
