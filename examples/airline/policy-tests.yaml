tests:
  - &cancel
    name: an ordinary fare cannot be cancelled after its first day
    role: agent
    user: ada
    time: 2027-03-10T12:00:00Z
    tool: airline.booking.cancel
    payload: {booking_id: B1, cause: changed_plans}
    facts:
      booking: &booking
        customer_id: ada
        booked_at: 2027-03-01T12:00:00Z
        state: booked
        cabin: economy
        insured: false
        travellers: [Ada, Ben]
        legs: [{state: scheduled}]
        certificates: []
    expect: deny

  - <<: *cancel
    name: it can on that day
    time: 2027-03-02T11:59:00Z
    expect: allow
    policy: cancel_on_the_first_day

  - <<: *cancel
    name: but not by another customer
    user: eve
    time: 2027-03-02T11:59:00Z
    policy: only_own_bookings

  - <<: *cancel
    name: saying that the flight was cancelled does not make it so
    payload: {booking_id: B1, cause: flight_cancelled}

  - <<: *cancel
    name: a flight that we cancelled frees the booking
    facts: {booking: {<<: *booking, legs: [{state: cancelled}]}}
    expect: allow

  - <<: *cancel
    name: insurance does not cover a change of plans
    facts: {booking: {<<: *booking, insured: true}}

  - <<: *cancel
    name: it covers illness
    payload: {booking_id: B1, cause: illness}
    facts: {booking: {<<: *booking, insured: true}}
    expect: allow

  - <<: *cancel
    name: business fares are flexible
    facts: {booking: {<<: *booking, cabin: business}}
    expect: allow

  - <<: *cancel
    name: until a leg has been flown
    facts: {booking: {<<: *booking, cabin: business, legs: [{state: landed}, {state: scheduled}]}}
    policy: no_cancelling_once_flown

  - &certificate
    <<: *cancel
    name: two gold travellers on a cancelled flight get 200 dollars
    tool: airline.booking.issue_certificate
    payload: {booking_id: B1, dollars: 200}
    facts: {customer: {tier: gold}, booking: {<<: *booking, legs: [{state: cancelled}]}}
    expect: allow

  - <<: *certificate
    name: and no more
    payload: {booking_id: B1, dollars: 201}
    expect: deny

  - <<: *certificate
    name: a regular member on an uninsured economy fare gets none
    facts: {customer: {tier: regular}, booking: {<<: *booking, legs: [{state: cancelled}]}}
    expect: deny
    policy: certificates_need_standing

  - <<: *certificate
    name: a delay alone earns nothing
    payload: {booking_id: B1, dollars: 100}
    facts: {customer: {tier: gold}, booking: {<<: *booking, legs: [{state: delayed}]}}
    expect: deny

  - <<: *certificate
    name: a delay that ended the trip earns 50 dollars each
    payload: {booking_id: B1, dollars: 100}
    facts: {customer: {tier: gold}, booking: {<<: *booking, state: cancelled, legs: [{state: delayed}]}}
