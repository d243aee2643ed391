tools:
  - name: get
    namespace: order
    description: Look up an order.
    endpoint: http://127.0.0.1:9000/orders/{order_id}
    method: GET
    parameters:
      order_id: {type: string, required: true}

  - name: refund
    namespace: order
    description: Refund part or all of a paid order.
    endpoint: http://127.0.0.1:9000/orders/{order_id}/refunds
    method: POST
    parameters:
      order_id: {type: string, required: true}
      amount: {type: number, required: true, minimum: 0}
    facts:
      order: {tool: order.get, args: {order_id: args.order_id}}
