//! Expressions on the builders of both IRs.

mod building;
mod operators;
