//! W3C trace context: read from a caller, and passed on to tools.

use http::HeaderMap;
use reach_schemas::ids::to_hex;
use sha2::{Digest, Sha256};

/// The longest `tracestate` that is passed on.
const MAX_STATE_BYTES: usize = 8 << 10;
const SAMPLED: u8 = 0b01;
const RANDOM_TRACE_ID: u8 = 0b10;

/// A place in a distributed trace, as `traceparent` and `tracestate` give it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceContext {
    trace_id: [u8; 16],
    span_id: [u8; 8],
    flags: u8,
    state: Option<String>,
}

impl TraceContext {
    /// Reads a request's headers. A missing, repeated or malformed `traceparent` gives `None`.
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let mut parents = headers.get_all("traceparent").iter();
        let parent = parents.next().filter(|_| parents.next().is_none())?.to_str().ok()?;
        let states = headers.get_all("tracestate").iter().filter_map(|state| state.to_str().ok());
        let states: Vec<&str> = states.filter(|state| !state.trim().is_empty()).collect();
        Self::parse(parent, Some(&states.join(",")))
    }

    /// Reads the two values themselves.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let mut fields = traceparent.trim_matches([' ', '\t']).splitn(5, '-');
        let [version] = lower_hex(fields.next()?)?;
        let trace_id = lower_hex(fields.next()?).filter(|id| *id != [0; 16])?;
        let span_id = lower_hex(fields.next()?).filter(|id| *id != [0; 8])?;
        let [flags] = lower_hex(fields.next()?)?;
        // Only a later version may have further fields.
        if version == 0xff || (version == 0 && fields.next().is_some()) {
            return None;
        }
        let fits_a_header = |state: &&str| {
            (1..=MAX_STATE_BYTES).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
        };
        let state = tracestate.map(str::trim).filter(fits_a_header).map(str::to_owned);
        Some(Self { trace_id, span_id, flags: flags & (SAMPLED | RANDOM_TRACE_ID), state })
    }

    /// The context that a tool is given: the action's own span, beneath the caller's if there is one.
    pub fn of_action(trace_id: &str, action_id: &str, caller: Option<&Self>) -> Self {
        let span_id = wire_id(action_id);
        match caller {
            Some(caller) => Self { span_id, ..caller.clone() },
            None => Self { trace_id: wire_id(trace_id), span_id, flags: SAMPLED, state: None },
        }
    }

    /// The trace id, in lower-case hex.
    pub fn trace_id(&self) -> String {
        to_hex(&self.trace_id)
    }

    /// The id of the span, in lower-case hex.
    pub fn span_id(&self) -> String {
        to_hex(&self.span_id)
    }

    /// The value of the `traceparent` header.
    pub fn traceparent(&self) -> String {
        ["00", &self.trace_id(), &self.span_id(), &to_hex(&[self.flags])].join("-")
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
