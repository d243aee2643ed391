//! W3C trace context: read from a caller, and passed on to tools.

use std::collections::HashMap;

use http::HeaderMap;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use sha2::{Digest, Sha256};

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
/// The longest `tracestate` that is passed on.
const MAX_STATE_BYTES: usize = 8 << 10;

/// A place in a distributed trace, as `traceparent` and `tracestate` give it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceContext {
    span: SpanContext,
    /// The value of the `tracestate` header.
    state: Option<String>,
}

impl TraceContext {
    /// Reads a request's headers. A missing, repeated or malformed `traceparent` gives `None`.
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let mut parents = headers.get_all(TRACEPARENT).iter();
        let parent = parents.next().filter(|_| parents.next().is_none())?.to_str().ok()?;
        let states = headers.get_all(TRACESTATE).iter().filter_map(|state| state.to_str().ok());
        let states: Vec<&str> = states.filter(|state| !state.trim().is_empty()).collect();
        Self::parse(parent, Some(&states.join(",")))
    }

    /// Reads the two values themselves.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let traceparent = traceparent.trim();
        let headers = [(TRACEPARENT, traceparent), (TRACESTATE, tracestate.unwrap_or_default())];
        let headers = HashMap::from(headers.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        // The propagator pads an id that is too short, which would put the call in a trace that nobody named.
        Self::of_context(&context)
            .filter(|read| traceparent.contains(&format!("-{}-{}-", read.trace_id(), read.span_id())))
    }

    /// The span that is current in this program's own OpenTelemetry tracing, if there is one.
    pub fn current() -> Option<Self> {
        Context::map_current(Self::of_context)
    }

    fn of_context(context: &Context) -> Option<Self> {
        let span = context.span();
        let span = Some(span.span_context()).filter(|span| span.is_valid())?.clone();
        let fits_a_header = |state: &String| {
            (1..=MAX_STATE_BYTES).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        };
        Some(Self { state: Some(span.trace_state().header()).filter(fits_a_header), span })
    }

    /// The context that a tool is given: the action's own span, beneath the caller's if there is one.
    pub fn of_action(trace_id: &str, action_id: &str, caller: Option<&Self>) -> Self {
        let (trace_id, flags) = match caller {
            Some(caller) => (caller.span.trace_id(), caller.span.trace_flags()),
            None => (TraceId::from_bytes(wire_id(trace_id)), TraceFlags::SAMPLED),
        };
        let span_id = SpanId::from_bytes(wire_id(action_id));
        let span = SpanContext::new(trace_id, span_id, flags, true, TraceState::NONE);
        Self { span, state: caller.and_then(|caller| caller.state.clone()) }
    }

    /// The trace id, in lower-case hex.
    pub fn trace_id(&self) -> String {
        self.span.trace_id().to_string()
    }

    /// The id of the span, in lower-case hex.
    pub fn span_id(&self) -> String {
        self.span.span_id().to_string()
    }

    /// The value of the `traceparent` header.
    pub fn traceparent(&self) -> String {
        let context = Context::new().with_remote_span_context(self.span.clone());
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&context, &mut headers);
        headers.remove(TRACEPARENT).unwrap_or_default()
    }

    /// The value of the `tracestate` header.
    pub fn tracestate(&self) -> Option<&str> {
        self.state.as_deref()
    }
}

/// One of our ids, which are any text, as one of OpenTelemetry's: itself if it has that form, else its hash.
pub fn wire_id<const BYTES: usize>(id: &str) -> [u8; BYTES] {
    lower_hex(id).filter(|bytes| *bytes != [0; BYTES]).unwrap_or_else(|| {
        let mut digest = Sha256::digest(id).into_iter();
        std::array::from_fn(|_| digest.next().unwrap_or_default())
    })
}

fn lower_hex<const BYTES: usize>(text: &str) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    (!text.bytes().any(|byte| byte.is_ascii_uppercase())).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "5c1d0e77a9b34f0c8e21d4a6b7f90311";
    const SPAN: &str = "9a0b44c2e1d87f65";

    #[test]
    fn only_well_formed_parents_are_honoured() {
        for good in [format!("\t00-{TRACE}-{SPAN}-01 "), format!("07-{TRACE}-{SPAN}-00-more-fields")] {
            assert_eq!(TraceContext::parse(&good, None).unwrap().trace_id(), TRACE, "{good}");
        }
        for bad in [
            format!("00-{TRACE}-{SPAN}-01-more"),
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("07-{TRACE}-{SPAN}-01x"),
            format!("00-{}-{SPAN}-01", TRACE.to_uppercase()),
            format!("00-{}-{SPAN}-01", "0".repeat(32)),
            format!("00-{TRACE}-{}-01", "0".repeat(16)),
            format!("00-{TRACE}-{SPAN}"),
            format!("00-{TRACE}a-{SPAN}-01"),
            format!("00-abc-{SPAN}-01"),
            "退款".to_owned(),
        ] {
            assert_eq!(TraceContext::parse(&bad, None), None, "{bad}");
        }
    }

    #[test]
    fn two_parents_cancel_out_and_states_join() {
        let mut headers = HeaderMap::new();
        headers.append("traceparent", format!("00-{TRACE}-{SPAN}-00").parse().unwrap());
        headers.append("tracestate", "a=1".parse().unwrap());
        headers.append("tracestate", "b=2".parse().unwrap());
        assert_eq!(TraceContext::from_headers(&headers).unwrap().tracestate(), Some("a=1,b=2"));
        headers.append("traceparent", format!("00-{TRACE}-{SPAN}-01").parse().unwrap());
        assert_eq!(TraceContext::from_headers(&headers), None);
    }

    #[test]
    fn a_tool_gets_the_callers_trace_and_a_span_of_its_own() {
        let caller = TraceContext::parse(&format!("00-{TRACE}-{SPAN}-fc"), Some("a=1")).unwrap();
        let passed = TraceContext::of_action("tr_1", "act_1", Some(&caller));
        assert_eq!((passed.trace_id().as_str(), passed.tracestate()), (TRACE, Some("a=1")));
        assert!(passed.span_id() != SPAN && passed.traceparent().ends_with("-00"));

        let fresh = TraceContext::of_action("订单 7", "act_1", None);
        assert_eq!(TraceContext::parse(&fresh.traceparent(), None), Some(fresh));
    }
}
