policies:
  # Whose booking it is. The tools take only a booking's number, so its owner comes from a fact.
  - name: only_own_bookings
    effect: deny
    namespace: airline.booking
    conditions:
      role: "*"
      when: facts.booking.customer_id != user_id
    reason: This booking is not the caller's.

  - name: read_own_profile
    effect: allow
    tool: airline.get_customer
    conditions: {role: agent}
    data:
      scope: {customer_id: user_id}
      hide: [passport]

  - name: read_bookings
    effect: allow
    tool: airline.booking.get_booking
    conditions: {role: agent}

  # Cancelling. Any one of the allows is enough, and the deny beats them all.
  - name: no_cancelling_once_flown
    effect: deny
    tool: airline.booking.cancel
    conditions:
      role: "*"
      when: facts.booking.legs.exists(leg, leg.state in ['flying', 'landed'])
    reason: Part of this trip has been flown, so a person must handle it.

  - name: cancel_on_the_first_day
    effect: allow
    tool: airline.booking.cancel
    conditions:
      role: agent
      when: now - timestamp(facts.booking.booked_at) <= duration('24h')
    reason: Every fare has a day's grace.

  - name: cancel_when_we_did
    effect: allow
    tool: airline.booking.cancel
    conditions:
      role: agent
      when: facts.booking.legs.exists(leg, leg.state == 'cancelled')
    reason: Our own records must show the cancelled leg; the caller's word is not enough.

  - name: cancel_business
    effect: allow
    tool: airline.booking.cancel
    conditions:
      role: agent
      when: facts.booking.cabin == 'business'
    reason: Business fares are flexible.

  - name: cancel_insured
    effect: allow
    tool: airline.booking.cancel
    conditions:
      role: agent
      cause_in: [illness, weather]
      when: facts.booking.insured
    reason: The insurance covers these two causes.

  # Certificates: who may have one, then for what and how much.
  - name: certificates_need_standing
    effect: deny
    tool: airline.booking.issue_certificate
    conditions:
      role: "*"
      when: >-
        !(facts.customer.tier in ['silver', 'gold'] || facts.booking.insured || facts.booking.cabin == 'business')
    reason: Certificates go to silver and gold members, insured trips and business fares.

  - name: one_certificate_a_booking
    effect: deny
    tool: airline.booking.issue_certificate
    conditions:
      role: "*"
      when: size(facts.booking.certificates) > 0
    reason: This booking has had its certificate.

  - name: certificate_for_a_cancelled_flight
    effect: allow
    tool: airline.booking.issue_certificate
    conditions:
      role: agent
      when: >-
        facts.booking.legs.exists(leg, leg.state == 'cancelled')
        && args.dollars == 100 * size(facts.booking.travellers)
    reason: A cancelled flight is worth 100 dollars a traveller.

  - name: certificate_for_a_delay
    effect: allow
    tool: airline.booking.issue_certificate
    conditions:
      role: agent
      when: >-
        facts.booking.legs.exists(leg, leg.state == 'delayed')
        && facts.booking.state in ['changed', 'cancelled']
        && args.dollars == 50 * size(facts.booking.travellers)
    reason: A delay is worth 50 dollars a traveller, once it has made them change or give up the trip.
