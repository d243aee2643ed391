openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: "https://{region}.shop.example/v1/"
    variables: {region: {default: eu}}
paths:
  /orders/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getOrder
      summary: Read one order.
      responses:
        200:
          description: The order.
          content: {application/json: {example: {id: SO-7, total: 120}}}
    put:
      operationId: replaceOrder
      parameters:
        - {name: dryRun, in: query, schema: {type: boolean}}
        - {name: X-Tenant, in: header, required: true, schema: {type: string}}
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
    delete:
      summary: Remove an order.
  /photos:
    post:
      operationId: upload
      requestBody: {required: true, content: {image/png: {}}}
components:
  schemas:
    Order:
      allOf:
        - required: [total]
          properties:
            id: {type: string}
            created: {type: string, readOnly: true}
            total: {type: number, minimum: 0, exclusiveMinimum: true}
        - properties:
            note: {type: string, nullable: true}
            parent: {$ref: "#/components/schemas/Order"}
