//! What people do to a router, as opposed to agents: approve calls, settle them, and switch tools.

mod approvals;
mod settling;
mod tools;

use std::path::Path;
use std::sync::Arc;

use crate::core::Core;
use crate::error::ControlError;
use crate::pipeline;
use crate::router::Router;

/// The methods of a [`Router`] that are for people. Keep it away from the code that a model drives.
#[derive(Clone, Copy)]
pub struct Operator<'router> {
    router: &'router Router,
    core: &'router Arc<Core>,
}

impl Router {
    /// The handle for approving and settling calls, switching tools, and backing up.
    pub fn operator(&self) -> Operator<'_> {
        Operator { router: self, core: &self.core }
    }
}

impl Operator<'_> {
    /// Copies the SQLite state to a new file, to be restored as `router/state.db` in a data folder. In the copy,
    /// requests for approval are void and running calls are unknown. The key that encrypts results is left out.
    /// False if the state is not in SQLite.
    pub async fn copy_state(&self, file: &Path) -> Result<bool, ControlError> {
        let Some(state) = self.core.state.as_ref().filter(|_| self.core.settings.state_url.is_none()) else {
            return Ok(false);
        };
        // Rows that the first release wrote would be in clear in the copy.
        while pipeline::seal_old_rows(state).await? {}
        state.copy_to(file).await?;
        Ok(true)
    }
}
