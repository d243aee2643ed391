//! Tools that are HTTP endpoints.

mod body;
mod route;
mod xml;

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use http::header::{CONTENT_TYPE, LOCATION};
use reach_policy::Tool;
use reach_policy::connector::RestConfig;
use reach_schemas::Json;
use url::Url;

use super::field_map::FieldMap;
use super::http_client::{HttpClient, read_body, retry_after, transport_error};
use super::{Connector, ConnectorError, Credential, Credentials, Reply, Request, Secret};
use crate::SetupError;
use route::Route;

const MAX_REDIRECTS: usize = 5;

pub(super) struct Rest {
    route: Route,
    map: FieldMap,
    credential: Option<Arc<Credential>>,
    http: Arc<HttpClient>,
    finishes_later: bool,
}

impl Rest {
    pub(super) fn new(
        tool: &Tool,
        service: Option<&RestConfig>,
        credentials: &Credentials,
        http: Arc<HttpClient>,
    ) -> Result<Self, SetupError> {
        let alias = tool.spec().credentials.as_ref().or_else(|| service?.credentials.as_ref());
        Ok(Self {
            route: Route::new(tool, service)?,
            map: FieldMap::new(&tool.spec().map)?,
            credential: credentials.optional(alias)?,
            http,
            finishes_later: tool.finishes_later(),
        })
    }

    /// Sends the request, and says with which secret.
    async fn send(
        &self,
        request: Request<'_>,
    ) -> Result<(reqwest::Response, Option<Secret>), ConnectorError> {
        let client = self.http.get()?;
        let mut outgoing = self.route.request(request, &self.map)?;
        let mut may_renew = true;
        let mut redirects = 0;
        loop {
            let mut secret = None;
            if let Some(credential) = &self.credential {
                let (name, value) = secret.insert(credential.secret_for(request).await?).header()?;
                outgoing.headers_mut().insert(name, value);
            }
            let response = client.execute(outgoing).await.map_err(transport_error)?;
            let next_url = match self.credential.as_ref().zip(secret.as_ref()) {
                Some((credential, secret)) => {
                    let is_refused = response.status() == StatusCode::UNAUTHORIZED;
                    let renews = is_refused && may_renew && credential.forget(secret, request).await;
                    may_renew = false;
                    renews.then(|| response.url().clone())
                }
                None => {
                    redirects += 1;
                    let follows = self.route.method().is_safe() && redirects <= MAX_REDIRECTS;
                    redirect_target(&response).filter(|to| follows && to.origin() == response.url().origin())
                }
            };
            let Some(next_url) = next_url else { return Ok((response, secret)) };
            outgoing = self.route.request(request, &self.map)?;
            *outgoing.url_mut() = next_url;
        }
    }

    fn redirect_error(&self, status: StatusCode, target: &Url) -> ConnectorError {
        let origin = target.origin().ascii_serialization();
        let message = format!(
            "HTTP {status} to {origin}{}, which is not followed; the tool's endpoint should name the final address",
            target.path()
        );
        // Many servers answer a finished POST with 302.
        let may_have_run = status == StatusCode::FOUND && !self.route.method().is_safe();
        if may_have_run { ConnectorError::unknown(message) } else { ConnectorError::not_sent(message) }
            .lasting()
    }
}

#[async_trait]
impl Connector for Rest {
    fn kind(&self) -> &'static str {
        "rest"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let (mut response, secret) = self.send(request).await?;
        let status = response.status();
        if let Some(target) = redirect_target(&response) {
            if status == StatusCode::SEE_OTHER && !self.route.method().is_safe() {
                return Ok(Reply::Done(Json::of(&serde_json::json!({"location": target}))));
            }
            return Err(self.redirect_error(status, &target));
        }
        let bytes = read_body(&mut response).await;
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let reader = body::Reader::new(content_type.unwrap_or_default(), secret.as_ref());
        if !status.is_success() {
            let bytes = bytes.unwrap_or_default();
            let error = status_error(status, reader.text(&bytes).trim());
            return Err(ConnectorError { retry_after: retry_after(response.headers()), ..error });
        }
        let result = self.map.inward(reader.json(&bytes?)?);
        let is_pending = self.finishes_later && status == StatusCode::ACCEPTED;
        Ok(if is_pending { Reply::Pending(result) } else { Reply::Done(result) })
    }

    async fn probe(&self) -> Result<(), ConnectorError> {
        if let Some(credential) = &self.credential {
            credential.stored().await?;
        }
        // Any answer will do, and the root is asked so that no tool runs.
        let answer = self.http.get()?.head(self.route.origin()).send().await;
        answer.map(drop).map_err(transport_error)
    }
}

fn redirect_target(response: &reqwest::Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

fn status_error(status: StatusCode, body: &str) -> ConnectorError {
    let message = if body.is_empty() { format!("HTTP {status}") } else { format!("HTTP {status}: {body}") };
    match status {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => ConnectorError::not_sent(message),
        // A proxy lost sight of the request, and the service behind it may have finished the work.
        StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => ConnectorError::unknown(message),
        _ if status.is_client_error() => ConnectorError::rejected(message),
        _ => ConnectorError::failed(message),
    }
}
