//! Imports and runs small models that the tests write.

mod control;
mod custom;
mod damage;
mod document;
mod edges;
mod files;
mod ml;
mod net;
mod operators;
mod packing;
#[path = "../../src/proto.rs"]
mod proto;
mod quantised;
mod random;
mod refusals;
mod sequences;
mod signal;
mod transformer;
mod translation;
