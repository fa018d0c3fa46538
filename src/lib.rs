//! paidonce receives payment webhooks and fulfils each paid order once. docs/architecture.md is the map.

pub mod app;
pub mod cli;
pub mod clock;
pub mod config;
pub mod context;
pub mod crash;
pub mod domain;
pub mod effects;
pub mod outbound;
pub mod providers;
pub mod sandbox;
pub mod settings;
pub mod store;
pub mod views;
pub mod web;
pub mod worker;
