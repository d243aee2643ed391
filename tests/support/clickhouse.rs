//! Reaches past the collector, into its embedded ClickHouse.

use reqwest::Url;
use reqwest::blocking::Client;

use super::{Server, TIMEOUT};

impl Server {
    /// Runs one statement, which must succeed, and returns its rows as tab-separated text.
    #[track_caller]
    pub(crate) fn sql(&self, statement: &str) -> String {
        let login = std::fs::read_to_string(self.data_dir().join("clickhouse/url")).unwrap();
        let login = Url::parse(login.trim()).unwrap();
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap();
        let request = http
            .post(login.origin().ascii_serialization())
            .query(&[("database", "reach")])
            .header("X-ClickHouse-User", login.username())
            .header("X-ClickHouse-Key", login.password().unwrap());
        let reply = request.body(statement.to_owned()).send().unwrap();
        let (status, text) = (reply.status(), reply.text().unwrap());
        assert!(status.is_success(), "{statement}\n{text}");
        text
    }
}
