//! Drives the library as a C client does, with the numbers that the header gives.

mod client;
mod executions;
mod misuse;
mod operations;
mod quantised;
mod recurrent;
mod strictness;
