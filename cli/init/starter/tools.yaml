# yaml-language-server: $schema=.schemas/tools.json
# What agents can call. Listing a tool grants nothing: policies.yaml says who may call it.
# These are samples for a shop on port 9000. `reach tools import openapi.yaml` writes entries for your own service.
# Edits take effect within a second.
tools:
  - name: get                           # called as order.get
    namespace: order
    description: Read one order, with its customer, total and state.
    endpoint: http://127.0.0.1:9000/orders/{order_id}
    method: GET                         # so its risk is `read`
    parameters:
      order_id: {type: string, required: true, description: "The order's number, such as SO-7."}
    returns:
      example: {order_id: SO-7, customer: u_204, total: 120, state: paid}

  - name: list
    namespace: order
    description: List a customer's orders.
    endpoint: http://127.0.0.1:9000/orders
    method: GET
    parameters:
      customer_id: {type: string, required: true}

  - name: refund
    namespace: order
    description: Give money back on a paid order.
    endpoint: http://127.0.0.1:9000/orders/{order_id}/refunds
    method: POST
    risk: write                         # needs an idempotency key; `dangerous` would also need approval
    parameters:
      order_id: {type: string, required: true}
      amount: {type: number, required: true, minimum: 0}
    timeout_ms: 10000
    # credentials: orders_token         # an alias from reach.yaml
    # facts:                            # read before the decision, for a policy's `when`
    #   order: {tool: order.get, args: {order_id: args.order_id}}
