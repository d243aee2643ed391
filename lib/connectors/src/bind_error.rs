//! Mistakes in the configuration of connectors.

/// A mistake, with the name of the entry that has it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum BindError {
    #[error("tool {0}: {1}")]
    Tool(String, SetupError),
    #[error("connector {0}: {1}")]
    Connector(String, SetupError),
    #[error("credential {0}: {1}")]
    Credential(String, SetupError),
    #[error("the setting {0}: {1}")]
    Setting(&'static str, SetupError),
}

/// What is wrong with how a tool, a connector or a credential is configured.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum SetupError {
    #[error("give only one of `endpoint`, `command`, `sql` and `subject`")]
    SeveralTargets,
    #[error("it needs an `endpoint`, a `command` or a `connector`")]
    NoTarget,
    #[error("it needs {0}")]
    Missing(&'static str),
    #[error("give either `{0}` or `{1}`")]
    EitherOr(&'static str, &'static str),
    #[error("`connectors:` has no entry {0}")]
    UnknownConnector(String),
    #[error("its connection is shared, so `credentials` belongs on the connector {0}")]
    CredentialsOnSharedConnection(String),
    #[error("{0} lists its own tools; describe them under its `tools:`")]
    ToolOnMcpServer(String),
    #[error("this build leaves out the cargo feature `{0}`")]
    FeatureLeftOut(&'static str),
    #[error("this build leaves out the cargo feature that the connector {0} needs")]
    ConnectorLeftOut(String),
    #[error("`{start}` is not an alias under `credentials:` in reach.yaml (it has {known})")]
    UnknownAlias { start: String, known: String },
    #[error("give `username` or `oauth`, not both")]
    UsernameWithOAuth,
    #[error("`{0}` is not a parameter; declare it under `parameters`")]
    NoParameters(String),
    #[error("`{name}` is not one of its parameters ({declared})")]
    UnknownParameter { name: String, declared: String },
    #[error("`map` gives both `{first}` and `{second}` the name `{theirs}`")]
    MappedTwice { first: String, second: String, theirs: String },
    #[error("its address is not a URL such as https://example.com/path")]
    NotAUrl,
    #[error("its connector's `url`: {0}")]
    ServerUrl(String),
    #[error("its address holds a password; put that in reach.yaml and name it with `credentials`")]
    InlinePassword,
    #[error("its address holds a login; put that in reach.yaml and name it with `credentials`")]
    InlineLogin,
    #[error("{0:?} cannot be the name of a header")]
    HeaderName(String),
    #[error("the header {0} is not one line")]
    HeaderValue(String),
    #[error("with a `connector`, `endpoint` is a path such as /orders")]
    EndpointNotAPath,
    #[error("an argument may stand in the path or the query of `endpoint`, not its host")]
    ArgumentInHost,
    #[error("`method` is GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS, not {0}")]
    UnknownMethod(String),
    #[error("an argument cannot choose the program in `command`")]
    ArgumentAsProgram,
    #[error(r#"an argument inside a shell script would be run as code; pass it after the script, as in [sh, -c, 'wc -l "$1"', sh, "{{file}}"]"#)]
    ArgumentInScript,
    #[error("its working folder: {0}")]
    WorkingFolder(String),
    #[error("a `command` takes `env` and `secrets`, not `headers` or `credentials`")]
    HeadersOnCommand,
    #[error("a `url` takes `headers`, `secrets` and `credentials`, not `env`")]
    EnvOnUrl,
    #[error("its connector's `url` must start with sqlite: or postgres://, and the build needs that feature")]
    UnknownDatabase,
    #[error("`sql` has a quote or a comment that never closes")]
    UnclosedSql,
    #[error("`sql` holds more than one statement")]
    SeveralStatements,
    #[error("in `sql`, an argument is written :name, without quotes")]
    ForeignPlaceholder,
    #[error("{0}")]
    Exporter(String),
}
