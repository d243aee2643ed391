//! Where each argument goes in an HTTP request.
//!
//! An argument fills only the place that the operator gave it. It never changes the host, adds a path
//! segment or a header, or repeats a query parameter that the endpoint fixes.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reach_policy::Tool;
use reach_policy::connector::{BodyFormat, RestConfig};
use reach_schemas::Risk;
use url::Url;

use super::body;
use crate::field_map::FieldMap;
use crate::http_client::{parse_header_name, parse_headers, parse_url};
use crate::template::{Template, check_declared};
use crate::{ConnectorError, Request, SetupError};

/// All but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Route {
    method: Method,
    origin: String,
    url: Template,
    fixed_headers: HeaderMap,
    headers: Vec<(HeaderName, Template)>,
    /// The arguments that the URL and the headers take.
    placed: Vec<String>,
    query: Vec<String>,
    body: Option<BodyFormat>,
    /// The name of the outer element of an XML body.
    xml_root: String,
}

impl Route {
    pub(super) fn new(tool: &Tool, service: Option<&RestConfig>) -> Result<Self, SetupError> {
        let (spec, arguments) = (tool.spec(), tool.argument_names());
        let endpoint = spec.endpoint.as_deref().ok_or(SetupError::Missing("an `endpoint`"))?;
        let address = match service {
            Some(_) if Url::parse(endpoint).is_ok() => {
                return Err(SetupError::EndpointNotAPath);
            }
            Some(service) => {
                format!("{}/{}", service.url.trim_end_matches('/'), endpoint.trim_start_matches('/'))
            }
            None => endpoint.to_owned(),
        };
        let url = Template::parse(&address, &arguments)?;
        let host_is_whole = url.head().split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
        if url.names().next().is_some() && !host_is_whole {
            return Err(SetupError::ArgumentInHost);
        }
        let method = match &spec.method {
            Some(name) => parse_method(name)?,
            None if tool.risk() == Risk::Read => Method::GET,
            None => Method::POST,
        };
        let headers = spec
            .headers
            .iter()
            .map(|(name, value)| Ok((parse_header_name(name)?, Template::parse(value, &arguments)?)))
            .collect::<Result<Vec<_>, SetupError>>()?;
        spec.query.iter().try_for_each(|name| check_declared(name, &arguments))?;
        let placed = url.names().chain(headers.iter().flat_map(|(_, value)| value.names()));
        Ok(Self {
            origin: parse_url(url.head())?.origin().ascii_serialization(),
            fixed_headers: parse_headers(service.iter().flat_map(|service| &service.headers))?,
            placed: placed.map(str::to_owned).collect(),
            query: spec.query.clone(),
            body: (!method.is_safe() && method != Method::DELETE).then_some(spec.body),
            xml_root: tool.name().rsplit('.').next().unwrap_or(tool.name()).to_owned(),
            method,
            url,
            headers,
        })
    }

    pub(super) fn method(&self) -> &Method {
        &self.method
    }

    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    pub(super) fn request(
        &self,
        call: Request<'_>,
        map: &FieldMap,
    ) -> Result<reqwest::Request, ConnectorError> {
        let url = self.url.render(call.args_to_send(), write_url_part)?;
        let mut url = Url::parse(&url).map_err(ConnectorError::invalid)?;
        let (mut in_query, mut in_body) = (Vec::new(), Vec::new());
        for (name, value) in call.args_to_send().iter().filter(|(name, _)| !self.placed.contains(name)) {
            let sent_as = map.outward(name)?;
            if url.query_pairs().any(|(fixed, _)| fixed == sent_as) {
                return Err(ConnectorError::invalid(format!("`{name}` is set by the tool; leave it out")));
            }
            let goes_in_body = self.body.is_some() && !self.query.contains(name);
            if goes_in_body { &mut in_body } else { &mut in_query }.push((sent_as, value));
        }
        for (name, value) in body::pairs(&in_query) {
            url.query_pairs_mut().append_pair(name, &value);
        }
        let mut request = reqwest::Request::new(self.method.clone(), url);
        *request.headers_mut() = self.headers(call)?;
        if let Some(format) = self.body {
            let (content_type, text) = body::write(format, &self.xml_root, &in_body)?;
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
            *request.body_mut() = Some(text.into());
        }
        Ok(request)
    }

    fn headers(&self, call: Request<'_>) -> Result<HeaderMap, ConnectorError> {
        let mut headers = self.fixed_headers.clone();
        for (name, template) in
            self.headers.iter().filter(|(_, value)| value.is_filled_by(call.args_to_send()))
        {
            let value = template.render(call.args_to_send(), |text, value| {
                text.push_str(value);
                if value.contains(char::is_control) { Err("must be one line of text") } else { Ok(()) }
            })?;
            headers.insert(name, HeaderValue::try_from(value).map_err(ConnectorError::invalid)?);
        }
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*;q=0.8"));
        for (name, value) in call.onward_headers() {
            let name = HeaderName::try_from(name).map_err(ConnectorError::invalid)?;
            headers.insert(name, HeaderValue::try_from(value).map_err(ConnectorError::invalid)?);
        }
        Ok(headers)
    }
}

fn parse_method(name: &str) -> Result<Method, SetupError> {
    let known = [
        Method::GET,
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::DELETE,
        Method::HEAD,
        Method::OPTIONS,
    ];
    let found = known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name));
    found.ok_or_else(|| SetupError::UnknownMethod(name.into()))
}

fn write_url_part(url: &mut String, value: &str) -> Result<(), &'static str> {
    // No escape helps here: servers read `%2e%2e` as `..`, and an empty segment names the whole collection.
    if matches!(value, "" | "." | "..") && !url.contains('?') {
        return Err("cannot be empty, `.` or `..`");
    }
    url.extend(utf8_percent_encode(value, ESCAPED));
    Ok(())
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn any_value_is_one_path_segment_or_is_refused(value in r"[./\\%?#@: e2\t\n退]{0,6}") {
            let mut text = "http://shop.test/orders/".to_owned();
            prop_assume!(write_url_part(&mut text, &value).is_ok());
            let url = Url::parse(&(text + "/refunds")).unwrap();
            let segments = url.path_segments().unwrap().map(|part| percent_decode_str(part).decode_utf8_lossy());
            prop_assert_eq!(segments.collect::<Vec<_>>(), ["orders", &value, "refunds"]);
            prop_assert_eq!((url.query(), url.fragment()), (None, None));
        }
    }
}
