# yaml-language-server: $schema=.schemas/policies.json
# Who may call what. A call that no policy matches is denied.
# Their order never matters: deny beats approve, and approve beats allow. Ask about a call with
#   reach check --role support --scene order_refund --tool order.refund --payload '{"order_id": "SO-7", "amount": 800}'
policies:
  - name: read_orders
    effect: allow
    tool: order.get                     # or `namespace: order`, or `tag: NAME`
    conditions:
      role: support                     # always required; "*" is every role
    data:
      hide: [phone]                     # removed from the result

  - name: list_own_orders
    effect: allow
    tool: order.list
    conditions:
      role: support
    data:
      scope: {customer_id: user_id}     # set from the caller, whatever the model sent
      hide: [phone]
    resource_limits: {max_records: 50}

  - name: small_refunds
    effect: allow
    tool: order.refund
    scene: order_refund
    conditions:
      role: support
      amount_lte: 500                   # an argument; also _lt _gt _gte _ne _in _matches
      # when: facts.order.customer == user_id
    resource_limits: {max_sum: {amount: 2000}, window: 1d, per: user}
    reason: The help desk settles small claims on the spot.

  - name: large_refunds
    effect: approve
    tool: order.refund
    scene: order_refund
    conditions:
      role: support
      amount_gt: 500
    approvers: [supervisor]
    reason: A second person sees every large payout.
