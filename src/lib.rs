//! paidonce receives payment webhooks and fulfils each paid order once. docs/architecture.md is the map.

pub mod cli;
pub mod config;
pub mod crash;
pub mod domain;
pub mod effects;
pub mod outbound;
pub mod providers;
pub mod sandbox;
pub mod service;
pub mod store;
pub mod web;
pub mod worker;
