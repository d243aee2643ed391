credentials:
  orders_token: {env: ORDERS_TOKEN}
alerts:
  - {events: [approval, loop], webhook: "http://127.0.0.1:9100/hook"}
guards: {approval_expiry: 2h}
redaction: {patterns: ['\d{16}'], fields: [tax_id]}
