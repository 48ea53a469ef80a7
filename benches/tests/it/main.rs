//! A benchmark's figures are only as good as its broker's counts.

mod client;
mod driver;
mod process;
mod protocol;
