connectors:
  shop:
    rest: {url: SHOP_URL}

tools:
  - name: get
    namespace: order
    description: Look up an order, with its items, total and customer.
    connector: shop
    endpoint: /orders/{order_id}
    method: GET
    parameters:
      order_id: {type: string, required: true}

  - name: refund
    namespace: order
    description: Refund part or all of a paid order.
    connector: shop
    endpoint: /orders/{order_id}/refunds
    method: POST
    parameters:
      order_id: {type: string, required: true}
      amount: {type: number, required: true}
      reason: {type: string}
    facts:
      order: {tool: order.get, args: {order_id: args.order_id}}

  - name: cancel
    namespace: order
    description: Cancel an order for good.
    connector: shop
    endpoint: /orders/{order_id}
    method: DELETE
    parameters:
      order_id: {type: string, required: true}

  - name: track
    namespace: shipping
    description: Ask the carrier where a parcel is.
    connector: shop
    endpoint: /parcels/{parcel_id}
    method: GET
    parameters:
      parcel_id: {type: string, required: true}

  - name: reply
    namespace: chat
    description: Send a message to the customer.
    connector: shop
    endpoint: /messages
    method: POST
    parameters:
      customer_id: {type: string}
      text: {type: string, required: true}

  - name: check
    namespace: stock
    description: Count the units of a product in the warehouse.
    connector: shop
    endpoint: /stock/{sku}
    method: GET
    parameters:
      sku: {type: string, required: true}

  - name: create
    namespace: purchase
    description: Order more of a product from its supplier.
    connector: shop
    endpoint: /purchases
    method: POST
    parameters:
      sku: {type: string, required: true}
      quantity: {type: integer, required: true}

  - name: get
    namespace: customer
    description: Look up a customer, with their address.
    connector: shop
    endpoint: /customers/{customer_id}
    method: GET
    parameters:
      customer_id: {type: string, required: true}

  - name: update_address
    namespace: customer
    description: Change where a customer lives.
    connector: shop
    endpoint: /customers/{customer_id}
    method: PATCH
    parameters:
      customer_id: {type: string, required: true}
      address: {type: string, required: true}

  - name: replace
    namespace: shipping
    description: Send the items of an order again.
    connector: shop
    endpoint: /replacements
    method: POST
    parameters:
      order_id: {type: string, required: true}
      address: {type: string, required: true}
