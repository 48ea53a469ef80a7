/// Why a suite could not run. What a case finds is in the [`Report`](crate::Report) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL does not name a broker on plain TCP. The text does not quote it.
    #[error("the URL cannot be used: {0}")]
    Url(&'static str),
    /// No case has an id that contains this filter.
    #[error("no case id contains \"{0}\"")]
    NoSuchCase(String),
    /// The broker did not let the suite in, so every case would fail alike.
    #[error("cannot log in to {address}: {cause}")]
    #[non_exhaustive]
    Login {
        /// The host and port.
        address: String,
        /// What happened instead.
        cause: String,
    },
    /// The client's command did not get as far as logging in, so every case would fail alike.
    #[error("the command did not log in to the broker in AMQP_URL: {0}")]
    Client(String),
}
