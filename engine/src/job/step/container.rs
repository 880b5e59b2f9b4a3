//! What a run's text does to enter its container. templates/job/container.sh does the work.

use super::{Step, variable_names};
use crate::job::timer;
use crate::shell;

impl Step<'_> {
    pub(super) fn container_setup(&self) -> Option<String> {
        let (recipe, container) = (&self.recipe, self.recipe.container.as_ref()?);
        // All else that the run is given lies in the campaign's folder.
        let inputs = recipe.inputs.iter().filter_map(|placed| placed.input.site_path.as_deref());
        let program = recipe
            .program
            .filter(|program| self.at.runs_in_place(program))
            .map(|program| program.original.as_str());
        let visible = shell::words([self.at.root].into_iter().chain(inputs).chain(program));
        let stamp = container.pinned.map_or("", |image| &image.stamp);
        let words = shell::words([container.runtime, &container.image, stamp]);
        let inside = self.at.absolute(&format!("{}/{}", timer::SOURCE.folder(), timer::INSIDE));
        let names = variable_names(&recipe.environment, true).join(",");
        let args = &container.args;
        Some(format!(
            "sr_visible=({visible})\nsr_prepare_container {} {names} {words} {args}",
            shell::quote(&inside)
        ))
    }
}
