# yaml-language-server: $schema=.schemas/policy-tests.json
# Calls, each with the decision that it must get: allow, approve, deny or invalid.
# `reach policy test` runs them offline, and exits 1 if any fails.
tests:
  - name: a small refund runs
    role: support
    scene: order_refund
    tool: order.refund
    payload: {order_id: SO-7, amount: 120}
    expect: allow
    policy: small_refunds               # optional: the policy that must win

  - name: a large refund waits for a supervisor
    role: support
    scene: order_refund
    tool: order.refund
    payload: {order_id: SO-7, amount: 800}
    expect: approve

  - name: no other role refunds
    role: marketing
    scene: order_refund
    tool: order.refund
    payload: {order_id: SO-7, amount: 1}
    expect: deny

  - name: a customer sees only their own orders
    role: support
    user: u_204
    tool: order.list
    payload: {customer_id: u_999}
    expect: allow
    args: {customer_id: u_204}          # optional: what the tool must get
    hidden: [phone]
