//! The threads that runs execute on.
//!
//! They are apart from the API's, so that a run that blocks one holds up no answer, and they yield
//! the processor to those. What they start inherits that: checkouts, git and sandboxes.

use lockwork_core::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// About a tenth of the processor, against a thread that wants all of it.
const NICENESS: i32 = 10;

pub struct RunThreads {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl RunThreads {
    pub fn start() -> Result<Self> {
        let niceness = rustix::process::getpriority_process(None).unwrap_or(0) + NICENESS;
        let runtime = Builder::new_multi_thread()
            .thread_name("runs")
            // Linux applies this to the calling thread alone. A refusal costs only speed.
            .on_thread_start(move || {
                rustix::process::setpriority_process(None, niceness).ok();
            })
            .enable_all()
            .build()
            .map_err(Error::internal)?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for RunThreads {
    /// A runtime's own drop waits for its threads, which a task may not do.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
