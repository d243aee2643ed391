connectors:
  airline: {rest: {url: "http://127.0.0.1:9000"}}

tools:
  - name: get_customer
    namespace: airline
    description: Read a customer's tier and booking numbers.
    connector: airline
    endpoint: /customers/{customer_id}
    method: GET
    parameters:
      customer_id: {type: string, required: true}

  # A fact is read by the router, and no policy decides it. No policy grants this tool, so no agent can call it.
  - name: booking
    namespace: records
    connector: airline
    endpoint: /bookings/{booking_id}
    method: GET
    parameters: &booking_id
      booking_id: {type: string, required: true, description: "The booking's number, such as B1."}

  - name: get_booking
    namespace: airline.booking
    description: Read a booking, with its cabin, travellers and the state of each leg.
    connector: airline
    endpoint: /bookings/{booking_id}
    method: GET
    parameters: *booking_id
    facts:
      booking: &booking {tool: records.booking, args: {booking_id: args.booking_id}}

  - name: cancel
    namespace: airline.booking
    description: Cancel every leg of a booking, and return the fare.
    connector: airline
    endpoint: /bookings/{booking_id}/cancel
    method: POST
    parameters:
      booking_id: {type: string, required: true}
      cause: {type: string, required: true, enum: [changed_plans, illness, weather, flight_cancelled, other]}
    facts:
      booking: *booking

  - name: issue_certificate
    namespace: airline.booking
    description: Give the customer a travel certificate, to make up for a cancelled or delayed flight.
    connector: airline
    endpoint: /bookings/{booking_id}/certificates
    method: POST
    parameters:
      booking_id: {type: string, required: true}
      dollars: {type: integer, required: true, minimum: 1}
    facts:
      booking: *booking
      customer: {tool: airline.get_customer, args: {customer_id: facts.booking.customer_id}}
