/// When the broker answers a client that sends little at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Pace {
    /// After 0.1 ms, so that more gathers and the broker stays out of the way: for a client that
    /// goes on sending meanwhile
    #[default]
    Gathering,
    /// At once: for a client that waits for each answer
    Eager,
}
