//! Keeping connections free for webhooks. Near the limit, none is kept open after its answer.

use std::sync::Arc;

use actix_web::{body::MessageBody, dev::ServiceResponse, http::ConnectionType};

/// Each open connection holds a clone.
#[derive(Clone, Default)]
pub struct Connections(Arc<()>);

impl Connections {
    pub fn close_if_more_than(
        &self,
        most: usize,
        response: &mut ServiceResponse<impl MessageBody>,
    ) {
        if Arc::strong_count(&self.0) > most {
            response
                .response_mut()
                .head_mut()
                .set_connection_type(ConnectionType::Close);
        }
    }
}
