//! Where ClickHouse is, and how to log in.

use clickhouse::{Client, Compression};
use percent_encoding::percent_decode_str;
use url::Url;

/// What is wrong with a ClickHouse URL. It never repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("the ClickHouse URL {0}; write http://USER:PASSWORD@HOST:8123/DATABASE")]
pub(crate) struct AddressError(&'static str);

#[derive(Clone)]
pub(crate) struct Address {
    /// Without credentials, so it may be shown.
    pub(crate) url: String,
    pub(crate) database: String,
    client: Client,
}

impl Address {
    /// Reads `http://USER:PASSWORD@HOST:PORT/DATABASE`; the three may also be query parameters.
    pub(crate) fn parse(text: &str, default_password: Option<String>) -> Result<Self, AddressError> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(AddressError("is not an http or https URL"))?;
        let part = |in_place: &str, name: &str| {
            let decoded = percent_decode_str(in_place).decode_utf8_lossy();
            let in_query = || url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value);
            Some(decoded).filter(|text| !text.is_empty()).or_else(in_query).map(String::from)
        };
        let database = part(url.path().trim_matches('/'), "database").unwrap_or_else(|| "reach".into());
        if !is_plain_name(&database) {
            return Err(AddressError("names a database with other than letters, digits, `_` and `-`"));
        }
        let origin = url.origin().ascii_serialization();
        let mut client = Client::default().with_url(&origin);
        if let Some(user) = part(url.username(), "user") {
            client = client.with_user(user);
        }
        if let Some(password) = part(url.password().unwrap_or_default(), "password").or(default_password) {
            client = client.with_password(password);
        }
        if matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            client = client.with_compression(Compression::None);
        }
        Ok(Self { url: origin, database, client })
    }

    /// Lets go of the pooled connections. Later queries fail.
    pub(crate) fn disconnect(&mut self) {
        self.client = Client::default();
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }
}

/// Whether a name can stand between quotes in DDL, which takes no bound parameters.
pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_out_of_what_is_shown() {
        for text in
            ["http://ann:p%40ss@db:8123/audit", "http://db:8123/?user=ann&password=p%40ss&database=audit"]
        {
            let address = Address::parse(text, None).unwrap();
            assert_eq!((address.url.as_str(), address.database.as_str()), ("http://db:8123", "audit"));
        }
        assert_eq!(Address::parse("http://db:8123", None).unwrap().database, "reach");
        for text in ["ann:hunter2@db:8123", "http://ann:hunter2@db/a`b"] {
            assert!(!Address::parse(text, None).err().unwrap().to_string().contains("hunter2"));
        }
    }
}
