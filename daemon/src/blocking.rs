//! Keeping work that computes or reads a disk from holding up the async threads.

use tonic::Status;

/// How long some work takes, against handing it to another thread.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// The work is quicker than the handover, so it is done in place.
    Brief,
    /// The work would hold up other calls, so it goes to a thread that may block.
    Long,
}

/// Does `work` on the thread that suits its effort.
pub(crate) async fn run<T: Send + 'static>(
    effort: Effort,
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    match effort {
        Effort::Brief => work(),
        Effort::Long => tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))?,
    }
}
