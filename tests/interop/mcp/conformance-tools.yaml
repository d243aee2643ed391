# The tools that the conformance suite calls by name.
connectors:
  upstream:
    mcp: {command: [python, upstream.py], tools: {test_tool_with_progress: {risk: read, permission_tags: [suite]}}}
tools:
  - &tool
    name: test_simple_text
    description: A fixed result.
    risk: read
    permission_tags: [suite]
    command: [echo, This is a simple text response for testing.]
  - <<: *tool
    name: test_image_content
    command: [echo, '{"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}']
  - <<: *tool
    name: test_audio_content
    command: [echo, '{"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]}']
  - <<: *tool
    name: test_embedded_resource
    command: [echo, '{"content": [{"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "a"}}]}']
  - <<: *tool
    name: test_multiple_content_types
    command:
      - echo
      - >-
        {"content": [{"type": "text", "text": "a"}, {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "a"}}]}
  - <<: *tool
    name: test_error_handling
    command: [sh, -c, "echo It failed on purpose. >&2; exit 1"]
  - <<: *tool
    name: json_schema_2020_12_tool
    schema:
      $schema: https://json-schema.org/draft/2020-12/schema
      type: object
      $defs:
        address: {$anchor: addressDef, type: object, properties: {street: {type: string}, city: {type: string}}}
      properties:
        name: {type: string}
        address: {$ref: "#/$defs/address"}
        contactMethod: {type: string, enum: [phone, email]}
        phone: {type: string}
        email: {type: string}
      allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
      if: {properties: {contactMethod: {const: phone}}, required: [contactMethod]}
      then: {required: [phone]}
      else: {required: [email]}
      additionalProperties: false
  - <<: *tool
    name: test_custom_headers
    schema: {type: object, properties: {region: {type: string, x-mcp-header: Region}}}
  - {<<: *tool, name: greet, command: [sh, -c, 'echo "Hello, $1!"', sh, "{name}"], parameters: {name: {type: string}}}
  # These wait for approval, which makes them tasks.
  - {<<: *tool, name: slow_compute, risk: dangerous, schema: {type: object}}
  - {<<: *tool, name: failing_job, risk: dangerous, command: [sh, -c, "echo It failed on purpose. >&2; exit 1"]}
