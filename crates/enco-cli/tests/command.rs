//! The tests of the binary lie with the other end-to-end tests, but only a test of this package is
//! told where it is.

#[path = "../../../tests/command/main.rs"]
mod command;

use command::*;
