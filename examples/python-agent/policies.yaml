policies:
  - name: look_up_orders
    effect: allow
    tool: order.get
    conditions: {role: support}
    data: {hide: [phone]}

  - name: refund_own_orders
    effect: allow
    tool: order.refund
    conditions:
      role: support
      when: facts.order.customer == user_id && args.amount <= facts.order.total
    reason: Customers may have their own orders refunded.

  - name: large_refunds
    effect: approve
    tool: order.refund
    conditions:
      role: support
      amount_gt: 500
      when: facts.order.customer == user_id && args.amount <= facts.order.total
    approvers: [supervisor]
    reason: A supervisor sees every large refund first.
