use super::*;

#[test]
fn a_tool_loses_foreign_keywords_but_no_property() {
    let given = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {
            "nullable": {"type": "string", "nullable": true, "maxLength": 3},
            "tags": {"type": "array", "default": [{"x-kept": 1}]},
            "pair": {"type": "array", "items": [{"type": "number", "exclusiveMinimum": true}]},
        },
    });
    let expected = json!({
        "type": "object",
        "properties": {
            "nullable": {"type": "string", "maxLength": 3},
            "tags": {"type": "array", "default": [{"x-kept": 1}], "items": {}},
            "pair": {"type": "array", "prefixItems": [{"type": "number"}], "items": {}},
        },
    });
    assert_eq!(schema::for_tool(&given), expected);
    assert_eq!(schema::for_tool(&json!(true)), json!({"type": "object", "properties": {}}));
}

#[test]
fn alternatives_at_the_top_of_a_tool_become_one_object() {
    let definitions = json!({"base": {"properties": {"id": {}}, "required": ["id"]}});
    let branch = |kind: &str| json!({"properties": {"kind": {"const": kind}}, "required": ["kind"]});
    let given = json!({"$defs": definitions, "$ref": "#/$defs/base", "oneOf": [branch("a"), branch("b")]});
    let properties = json!({"id": {}, "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}});
    let expected = json!({"$defs": definitions, "type": "object", "properties": properties, "required": ["id"]});
    assert_eq!(schema::for_tool(&given), expected);
}

#[test]
fn only_a_simple_output_is_left_to_the_vendor() {
    let holding = |property: Value| json!({"type": "object", "properties": {"a": property}});
    let output = schema::for_output(&holding(json!({"type": "string", "enum": ["x"], "maxLength": 9}))).unwrap();
    let mut expected = holding(json!({"type": "string", "enum": ["x"]}));
    expected["additionalProperties"] = json!(false);
    assert_eq!((output.schema, output.requires_everything), (expected, false));

    for property in [json!({}), json!({"type": "object"}), json!({"type": "array"}), json!({"$ref": "#"})] {
        assert!(schema::for_output(&holding(property.clone())).is_none(), "{property}");
    }
    assert!(schema::for_output(&json!({"type": "string"})).is_none());
}
