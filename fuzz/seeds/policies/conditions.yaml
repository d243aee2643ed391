policies:
- name: a
  effect: deny
  namespace: order
  conditions: &any {role: "*"}
- name: b
  effect: allow
  tool: [order.refund]
  overrides: a
  conditions:
    role: [support]
    order_id_matches: ^SO-
    amount_in: [1, 120.0]
  reason: |
    Two
    lines.
- {name: c, effect: approve, tool: "*", max_risk: write, conditions: *any}
