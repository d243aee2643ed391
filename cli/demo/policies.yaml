policies:
  - name: read_orders
    effect: allow
    tool: order.get
    conditions:
      role: support
    data:
      hide: [phone]
    reason: Support reads orders, but needs no phone numbers.

  - name: small_refunds
    effect: allow
    tool: order.refund
    scene: order_refund
    conditions:
      role: support
      amount_lte: 500
      when: facts.order.customer == user_id
    resource_limits: {rate_per_minute: 120}
    reason: Support may refund up to 500 unaided.

  - name: cancellations
    effect: approve
    tool: order.cancel
    conditions:
      role: support
    approvers: [supervisor]
    reason: A cancellation cannot be undone.

  - name: keep_addresses
    effect: allow
    namespace: customer
    conditions:
      role: support

  - name: send_and_track_parcels
    effect: allow
    namespace: shipping
    conditions:
      role: support

  - name: answer_the_customer
    effect: allow
    tool: chat.reply
    conditions:
      role: support
    data:
      scope: {customer_id: user_id}
    reason: Support writes only to the customer it is serving.

  - name: count_stock
    effect: allow
    namespace: stock
    conditions:
      role: buyer

  - name: small_purchases
    effect: allow
    tool: purchase.create
    conditions:
      role: buyer
      quantity_lte: 200
    reason: Buyers may restock in small lots.
